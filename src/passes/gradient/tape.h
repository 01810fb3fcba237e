#pragma once

#include "graph/ops/clamp.h"
#include "passes/is_op.h"

namespace lamina::gradient {

// Walks a graph backwards, and appends the nodes that each one's rule adds. Gradients are float32.
class Tape {
 public:
  // Only what depends on `sources` gets a gradient.
  Tape(Graph& graph, const std::vector<ValueId>& sources);

  // Adds to a value's gradient.
  void accumulate(ValueId value, ValueId gradient);
  void run();
  // Zeros if nothing reached the value.
  ValueId gradient_of(ValueId value);

  // The rest is for the rules. Inputs are named by their index in the current node.

  const Node& node() const { return node_; }
  const Node* writer(size_t input) const;
  bool needs(size_t input) const;
  // Adds to an input's gradient, first summing over the axes on which it was broadcast.
  void give(size_t input, ValueId gradient);
  // Removes the gradient that an input has so far, for a rule that adds to it by itself.
  ValueId take(size_t input);

  ValueId input(size_t index) { return as_float(node_.input(index)); }
  ValueId output() { return as_float(node_.output()); }
  Shape shape(ValueId value) const { return graph_.shape(value); }
  Shape input_shape(size_t index = 0) const { return shape(node_.inputs[index]); }

  ValueId add(Op op, std::vector<ValueId> inputs) {
    return add_all(std::move(op), std::move(inputs))[0];
  }
  std::vector<ValueId> add_all(Op op, std::vector<ValueId> inputs);
  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(double value);
  ValueId apply(Activation function, ValueId x) { return add(Unary{function}, {x}); }
  ValueId combine(Binary::Kind kind, ValueId a, ValueId b) { return add(Binary{kind}, {a, b}); }
  ValueId times(ValueId a, ValueId b) { return combine(Binary::Kind::multiply, a, b); }
  ValueId minus(ValueId a, ValueId b) { return combine(Binary::Kind::subtract, a, b); }

  // These add nothing where they would change nothing.
  ValueId reshape(ValueId value, Shape to);
  ValueId broadcast(ValueId value, Shape to);
  ValueId slice(ValueId value, int axis, int64_t start, int64_t count);
  ValueId reduce(Reduce::Kind kind, ValueId value, std::vector<int> axes);
  ValueId sum_to_axis(ValueId value, int axis);  // over all the others, which go

 private:
  ValueId as_float(ValueId value);
  void enter(const Node& node);

  Graph& graph_;
  size_t forward_nodes_;
  std::vector<bool> needed_;  // by value of the forward pass, as are the next two
  std::vector<ValueId> gradients_;
  std::vector<int64_t> writers_;
  std::vector<LayerId> twins_;  // by layer of the forward pass
  Node node_;
  std::vector<LayerId> layers_;  // of the nodes being added
};

// The rule for the tape's current node, whose output has the gradient `dy`.
void differentiate(Tape& tape, ValueId dy);

// Those of the rules that are in files of their own. `dy` is before any activation.
void differentiate(Tape& tape, const Conv& op, ValueId dy);
void differentiate(Tape& tape, const ConvTranspose& op, ValueId dy);
void differentiate(Tape& tape, const Dense& op, ValueId dy);
void differentiate(Tape& tape, const MatMul& op, ValueId dy);
void differentiate(Tape& tape, const Pool& op, ValueId dy);
void differentiate(Tape& tape, const Lrn& op, ValueId dy);
void differentiate(Tape& tape, const LayerNorm& op, ValueId dy);
void differentiate(Tape& tape, const Normalize& op, ValueId dy);  // undoes its own clamp

void differentiate(Tape& tape, const Reshape& op, ValueId dy);
void differentiate(Tape& tape, const Transpose& op, ValueId dy);
void differentiate(Tape& tape, const Slice& op, ValueId dy);
void differentiate(Tape& tape, const Concat& op, ValueId dy);
void differentiate(Tape& tape, const Pad& op, ValueId dy);
void differentiate(Tape& tape, const Gather& op, ValueId dy);
void differentiate(Tape& tape, const Resize& op, ValueId dy);

}  // namespace lamina::gradient
