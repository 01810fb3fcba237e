#include "formats/caffe/parameters.h"

#include "core/error.h"

namespace lamina::caffe {

ValueId Parameters::take(const schema::Layer& spec, const Shape& shape, Spread spread,
                         GraphBuilder& graph) {
  const int index = usage_.blobs;
  const schema::Sharing sharing = index < spec.param_size() ? spec.param(index) : schema::Sharing();
  const StoredBlob* stored = find(spec, sharing.name());
  const bool any_shape = sharing.share_mode() == schema::Sharing::PERMISSIVE;
  if (stored != nullptr && !any_shape && !stored->has_shape(shape)) {
    fail("blob {} in {} has shape {}, expected {}", index, trained_.path.string(),
         to_string(stored->values.shape()), to_string(shape));
  }
  ++usage_.blobs;
  usage_.seeded = usage_.seeded || stored == nullptr;

  if (const auto earlier = shared_.find(sharing.name()); earlier != shared_.end()) {
    const auto& [name, blob] = earlier->second;
    if (!any_shape && blob.shape() != shape) {
      fail("the shared blob '{}' has shape {}, expected {}", sharing.name(),
           to_string(blob.shape()), to_string(shape));
    }
    return graph.reshape(graph.parameter(name, blob, index), shape);
  }
  const uint64_t seed = std::hash<std::string>{}(fmt::format("{} {}", spec.name(), index));
  Tensor blob =
      stored != nullptr ? stored->values.reshaped(shape) : seeded_tensor(shape, spread, seed);
  std::string name = fmt::format("{}[{}]", spec.name(), index);
  if (!sharing.name().empty()) shared_.try_emplace(sharing.name(), name, blob);
  usage_.new_values += blob.size();
  return graph.parameter(std::move(name), std::move(blob), index);
}

Parameters::Usage Parameters::finish(const schema::Layer& spec) {
  const auto stored = trained_.by_layer.find(spec.name());
  // A layer that takes no blob may bear the name of one that does.
  if (usage_.blobs > 0 && stored != trained_.by_layer.end() &&
      std::ssize(stored->second) != usage_.blobs) {
    fail_on_count(stored->second.size(), std::to_string(usage_.blobs));
  }
  return std::exchange(usage_, {});
}

const StoredBlob* Parameters::find(const schema::Layer& spec,
                                   const std::string& shared_name) const {
  const auto stored = trained_.by_layer.find(spec.name());
  const bool in_file = stored != trained_.by_layer.end();
  if (in_file && std::ssize(stored->second) <= usage_.blobs) {
    fail_on_count(stored->second.size(), "more");
  }
  const auto shared = trained_.by_shared_name.find(shared_name);
  if (shared != trained_.by_shared_name.end()) return &shared->second;
  return in_file ? &stored->second[usage_.blobs] : nullptr;
}

void Parameters::fail_on_count(size_t stored, std::string_view expected) const {
  fail("the number of its blobs in {} is {}, expected {}", trained_.path.string(), stored,
       expected);
}

}  // namespace lamina::caffe
