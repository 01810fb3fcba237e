#include "formats/onnx/network.h"

#include "core/error.h"
#include "formats/onnx/cut.h"
#include "formats/onnx/lower.h"

namespace lamina::onnx {
namespace {

// The type of the one output, with these sizes for the free dimensions of the inputs.
TensorType probe(const Model& model, int64_t batch, int64_t size) {
  InputShapes shapes;
  for (const TensorInfo& input : model.inputs) {
    Shape& shape = shapes[input.name] = input.shape;
    if (!shape.empty() && shape[0] == kFreeDim) shape[0] = batch;
    std::replace(shape.begin(), shape.end(), kFreeDim, size);
  }
  const Graph graph = lower(model, shapes);
  return graph.type(graph.outputs[0].value);
}

// The type of a tensor at which the model is cut. Most files do not state it, so the part before
// the cut is lowered at two sizes: the dimensions that differ are the free ones.
TensorInfo type_at_cut(const Model& model, const std::string& name) {
  for (const TensorInfo& input : model.inputs) {
    if (input.name == name) return input;
  }
  if (model.declared.contains(name)) return model.declared.at(name);
  try {
    const Model before = cut(model, {}, {name});
    check_supported(before.body);
    const TensorType first = probe(before, 1, 224);
    const TensorType second = probe(before, 2, 448);
    TensorInfo info{name, first.dtype, first.shape};
    for (int axis = 0; axis < std::min(first.rank(), second.rank()); ++axis) {
      if (first.shape[axis] != second.shape[axis]) info.shape[axis] = kFreeDim;
    }
    return info;
  } catch (const Error&) {
    return any_picture(name);  // a cut is the way around a part that cannot be lowered
  }
}

Model select_part(const Model& whole, const OpenOptions& options) {
  Model part = cut(whole, options.inputs, options.outputs);
  check_supported(part.body);
  for (TensorInfo& input : part.inputs) {
    if (std::count(options.inputs.begin(), options.inputs.end(), input.name) > 0) {
      input = type_at_cut(whole, input.name);
    }
  }
  return part;
}

class OnnxNetwork final : public Network {
 public:
  OnnxNetwork(const std::filesystem::path& path, Model model)
      : model_(std::move(model)), info_{path.stem().string(), "onnx", path, model_.inputs} {}

  const NetworkInfo& info() const override { return info_; }

  ImportedGraph build(const InputShapes& shapes) const override {
    return with_context(info_.path.string(), [&] { return ImportedGraph{lower(model_, shapes)}; });
  }

 private:
  Model model_;
  NetworkInfo info_;
};

}  // namespace

std::unique_ptr<Network> open(const std::filesystem::path& path, const OpenOptions& options) {
  const Model whole = read_model(path);
  return std::make_unique<OnnxNetwork>(
      path, with_context(path.string(), [&] { return select_part(whole, options); }));
}

}  // namespace lamina::onnx
