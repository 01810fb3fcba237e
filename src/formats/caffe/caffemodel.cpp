#include "formats/caffe/caffemodel.h"

#include <unordered_set>

#include "core/error.h"
#include "formats/wire.h"

namespace lamina::caffe {
namespace {

struct LayerFields {
  int name;
  int blobs;
};
constexpr int kLayerInNet = 100;
constexpr int kV1LayerInNet = 2;
constexpr int kV0LayerInV1Layer = 1;
constexpr LayerFields kLayerFields{1, 7};
constexpr LayerFields kV1LayerFields{4, 6};
constexpr LayerFields kV0LayerFields{1, 50};

struct StoredLayer {
  std::string name;
  std::vector<std::string_view> blobs;
};

// Calls `visit(number, payload)` for each string or message in a message.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  schema::Envelope rest;
  wire::parse(message, rest, [&](int number, std::string_view payload) {
    visit(number, payload);
    return true;
  });
}

void read_layer(std::string_view bytes, const LayerFields& fields, StoredLayer& layer) {
  for_each_field(bytes, [&](int number, std::string_view payload) {
    if (number == fields.name) {
      layer.name = payload;
    } else if (number == fields.blobs) {
      layer.blobs.push_back(payload);
    } else if (number == kV0LayerInV1Layer) {  // the name's number in the other generations
      read_layer(payload, kV0LayerFields, layer);
    }
  });
}

std::vector<StoredLayer> read_layers(std::string_view bytes) {
  std::vector<StoredLayer> layers;
  for_each_field(bytes, [&](int number, std::string_view payload) {
    if (number == kLayerInNet) read_layer(payload, kLayerFields, layers.emplace_back());
    if (number == kV1LayerInNet) read_layer(payload, kV1LayerFields, layers.emplace_back());
  });
  if (layers.empty()) fail("it holds no layer");
  return layers;
}

// A name may repeat, as that of a convolution and its ReLU sometimes does.
std::unordered_map<std::string, std::vector<std::string_view>> blobs_by_name(
    const std::vector<StoredLayer>& layers, const Net& net) {
  std::unordered_set<std::string> wanted;
  for (const Layer& layer : net.layers) wanted.insert(layer.spec.name());
  std::unordered_map<std::string, std::vector<std::string_view>> found;
  for (const StoredLayer& layer : layers) {
    if (layer.blobs.empty() || !wanted.contains(layer.name)) continue;
    const auto [place, is_first] = found.emplace(layer.name, layer.blobs);
    if (!is_first && place->second != layer.blobs) {
      fail("two layers named '{}' have different weights, and weights are found by name",
           layer.name);
    }
  }
  return found;
}

}  // namespace

TrainedWeights read_caffemodel(const std::filesystem::path& path, const Net& net) {
  const auto file = MappedFile::open(path);
  const std::vector<StoredLayer> layers =
      with_context(path.string() + " is not a whole .caffemodel file",
                   [&] { return read_layers(file->bytes()); });

  TrainedWeights weights{path};
  with_context(path.string(), [&] {
    for (const auto& [name, blobs] : blobs_by_name(layers, net)) {
      std::vector<StoredBlob>& parsed = weights.by_layer[name];
      for (const std::string_view bytes : blobs) {
        parsed.push_back(with_context(fmt::format("layer '{}': blob {}", name, parsed.size()),
                                      [&] { return parse_blob(*file, bytes); }));
      }
    }
  });
  for (const Layer& layer : net.layers) {
    const auto stored = weights.by_layer.find(layer.spec.name());
    if (stored == weights.by_layer.end()) continue;
    const int count = std::min(layer.spec.param_size(), static_cast<int>(stored->second.size()));
    for (int index = 0; index < count; ++index) {
      const std::string& name = layer.spec.param(index).name();
      if (!name.empty()) weights.by_shared_name.emplace(name, stored->second[index]);
    }
  }
  return weights;
}

}  // namespace lamina::caffe
