#pragma once

#include <map>
#include <set>

#include "graph/counted.h"

namespace lamina {

// Appends nodes to a graph, crediting each to the source layer that was begun last.
class GraphBuilder {
 public:
  // The caller fills in the layer's inputs, outputs and parameters through `layer`.
  void begin_layer(std::string name, std::string type);
  SourceLayer& layer() { return graph_.layers.back(); }

  ValueId input(std::string name, TensorType type);
  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return constant(Tensor::of<float>({}, {value})); }
  ValueId add(Op op, std::vector<ValueId> inputs);
  void output(std::string name, ValueId value);

  // A constant that training may change. A name and shape that come again mean the same one.
  // In Caffe, it is also blob number `blob` of the current layer.
  ValueId parameter(std::string name, Tensor tensor, std::optional<int> blob = {});
  // A constant that the caller has computed as `op` of constants, which may be parameters.
  ValueId folded(Op op, std::vector<ValueId> inputs, Tensor result);

  // Adds no node for a constant or an unchanged shape.
  ValueId reshape(ValueId value, Shape shape);

  // Returns a copy, since adding a value moves the others.
  Shape shape(ValueId value) const { return graph_.shape(value); }
  // Set if the value's length on one axis depends on the data, and its shape only bounds it.
  std::optional<CountedAxis> counted_axis(ValueId value) const;
  const Graph& graph() const { return graph_; }

  Graph finish() &&;

 private:
  Graph graph_;
  std::map<std::pair<std::string, Shape>, size_t> parameters_;
  std::set<ValueId> follows_parameters_;
  std::vector<std::optional<CountedAxis>> counted_axes_;  // by value, up to the last that has one
};

}  // namespace lamina
