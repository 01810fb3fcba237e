#include "formats/dataflow/network.h"

#include "core/error.h"
#include "formats/dataflow/cut.h"
#include "formats/dataflow/lower.h"

namespace lamina::dataflow {
namespace {

// The type of the one output, with these sizes for the free dimensions of the inputs.
TensorType probe(const Model& model, const Rules& rules, int64_t batch, int64_t size) {
  InputShapes shapes;
  for (const TensorInfo& input : model.inputs) {
    Shape& shape = shapes[input.name] = input.shape;
    if (!shape.empty() && shape[0] == kFreeDim) shape[0] = batch;
    std::replace(shape.begin(), shape.end(), kFreeDim, size);
  }
  const Graph graph = lower(model, rules, shapes).graph;
  return graph.type(graph.outputs[0].value);
}

// The type of a tensor at which the model is cut. Most files do not state it, so the part before
// the cut is lowered at two sizes: the dimensions that differ are the free ones.
TensorInfo type_at_cut(const Model& model, const Rules& rules, const std::string& name) {
  for (const TensorInfo& input : model.inputs) {
    if (input.name == name) return input;
  }
  if (model.declared.contains(name)) return model.declared.at(name);
  try {
    const Model before = cut(model, {}, {name});
    check_supported(before, rules);
    const TensorType first = probe(before, rules, 1, 224);
    const TensorType second = probe(before, rules, 2, 448);
    TensorInfo info{name, first.dtype, first.shape};
    for (int axis = 0; axis < std::min(first.rank(), second.rank()); ++axis) {
      if (first.shape[axis] != second.shape[axis]) info.shape[axis] = kFreeDim;
    }
    return info;
  } catch (const Error&) {
    return any_picture(name);  // a cut is the way around a part that cannot be lowered
  }
}

Model select_part(const Model& whole, const Rules& rules, const OpenOptions& options) {
  Model part = cut(whole, options.inputs, options.outputs);
  check_supported(part, rules);
  for (TensorInfo& input : part.inputs) {
    if (std::count(options.inputs.begin(), options.inputs.end(), input.name) > 0) {
      input = type_at_cut(whole, rules, input.name);
    }
  }
  return part;
}

// An export for one batch size may hold it in a Reshape, which would merge a larger batch's items.
void check_batch_is_followed(const std::vector<TensorInfo>& declared, const Graph& graph) {
  if (declared.empty() || declared[0].shape.size() < 2) return;
  const int64_t exported = declared[0].shape[0];
  const Shape& given = graph.shape(graph.inputs[0].value);
  if (exported == kFreeDim || given.empty() || given[0] == exported) return;
  for (const Port& output : graph.outputs) {
    const Shape& shape = graph.shape(output.value);
    if (graph.constant(output.value) != nullptr || shape.empty() || shape[0] != exported) continue;
    fail(
        "output '{}' would be {}, since the model fixes the batch at {}; export it with a free "
        "batch",
        output.name, to_string(shape), exported);
  }
}

class DataflowNetwork final : public Network {
 public:
  DataflowNetwork(const Model& whole, const Rules& rules, NetworkInfo origin,
                  const OpenOptions& options)
      : rules_(rules),
        info_(std::move(origin)),
        label_(info_.path.empty() ? "zoo:" + info_.name : info_.path.string()) {
    model_ = with_context(label_, [&] { return select_part(whole, rules, options); });
    info_.inputs = model_.inputs;
    info_.absent_data = model_.seeded.absent_file;
  }

  const NetworkInfo& info() const override { return info_; }

  ImportedGraph build(const InputShapes& shapes) const override {
    return with_context(label_, [&] {
      ImportedGraph imported = lower(model_, rules_, shapes);
      check_batch_is_followed(model_.inputs, imported.graph);
      return imported;
    });
  }

 private:
  const Rules& rules_;
  NetworkInfo info_;
  std::string label_;  // names the network in messages
  Model model_;
};

}  // namespace

std::unique_ptr<Network> open(const Model& whole, const Rules& rules, NetworkInfo origin,
                              const OpenOptions& options) {
  return std::make_unique<DataflowNetwork>(whole, rules, std::move(origin), options);
}

}  // namespace lamina::dataflow
