#pragma once

#include "formats/onnx/writer/draft.h"
#include "graph/graph.h"

namespace lamina::onnx::writer {

// One node of the graph while it is written, as it is at each input size.
struct Step {
  Draft& draft;
  std::vector<const Op*> ops;
  Names inputs;  // empty where one is absent
  std::vector<std::vector<Trace>> input_shapes;
  std::vector<Trace> shape;  // of the output; kFreeDim on an axis whose length depends on the data
  const Graph& graph;
  const lamina::Node& node;

  std::string input(size_t index) const { return index < inputs.size() ? inputs[index] : ""; }
  const TensorType& type(size_t index = 0) const { return graph.type(node.inputs[index]); }
  Trace fixed(int64_t number) const { return Trace(ops.size(), number); }

  // An attribute of the op, by `of(op)`.
  template <class Known, class Of>
  Trace trace(const Of& of) const {
    Trace numbers;
    for (const Op* op : ops) numbers.push_back(of(std::get<Known>(*op)));
    return numbers;
  }

  // Whether `holds(op, variant)` at every input size.
  template <class Known, class Holds>
  bool always(const Holds& holds) const {
    for (size_t variant = 0; variant < ops.size(); ++variant) {
      if (!holds(std::get<Known>(*ops[variant]), variant)) return false;
    }
    return true;
  }
};

inline Attributes on_axis(int64_t axis) { return {{"axis", axis}}; }

// Each adds the nodes for one op, and gives the name of the result.

// elementwise.cpp
std::string activate(Draft& draft, const Activation& function, const std::string& x,
                     DType dtype = DType::f32);
std::string write(Step& step, const Unary& op);
std::string write(Step& step, const Binary& op);
std::string write(Step& step, const Affine& op);
std::string write(Step& step, const Select& op);
std::string write(Step& step, const Cast& op);
std::string write(Step& step, const Quantize& op);
std::string write(Step& step, const Dequantize& op);
std::string write(Step& step, const Reduce& op);
std::string write(Step& step, const Softmax& op);
std::string write(Step& step, const LayerNorm& op);
std::string write(Step& step, const BatchNorm& op);
std::string write(Step& step, const Dropout& op);

// spatial.cpp
std::string write(Step& step, const Conv& op);
std::string write(Step& step, const ConvTranspose& op);
std::string write(Step& step, const Dense& op);
std::string write(Step& step, const MatMul& op);
std::string write(Step& step, const Pool& op);
std::string write(Step& step, const Lrn& op);
std::string write(Step& step, const Resize& op);

// movement.cpp
std::string write(Step& step, const Reshape& op);
std::string write(Step& step, const Transpose& op);
std::string write(Step& step, const Slice& op);
std::string write(Step& step, const Broadcast& op);
std::string write(Step& step, const Concat& op);
std::string write(Step& step, const Pad& op);
std::string write(Step& step, const Gather& op);

// detection.cpp
std::string write(Step& step, const TopK& op);
std::string write(Step& step, const NonMaxSuppression& op);
std::string write(Step& step, const DetectionOutput& op);
std::string write(Step& step, const RoiPool& op);
std::string write(Step& step, const RoiAlign& op);

}  // namespace lamina::onnx::writer
