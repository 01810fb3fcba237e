#include "graph/builder.h"

namespace lamina {

void GraphBuilder::begin_layer(std::string name, std::string type) {
  graph_.layers.push_back({std::move(name), std::move(type)});
}

ValueId GraphBuilder::input(std::string name, TensorType type) {
  const ValueId id = graph_.add_value(std::move(type));
  graph_.inputs.push_back({std::move(name), id});
  return id;
}

ValueId GraphBuilder::add(Op op, std::vector<ValueId> inputs) {
  std::vector<LayerId> layers;
  if (!graph_.layers.empty()) layers.push_back(static_cast<LayerId>(graph_.layers.size() - 1));
  graph_.nodes.push_back(graph_.make_node(std::move(op), std::move(inputs), std::move(layers)));
  return graph_.nodes.back().output();
}

void GraphBuilder::output(std::string name, ValueId value) {
  graph_.outputs.push_back({std::move(name), value});
}

ValueId GraphBuilder::reshape(ValueId value, Shape shape) {
  if (graph_.shape(value) == shape) return value;
  if (const Tensor* tensor = graph_.constant(value)) {
    return constant(tensor->reshaped(std::move(shape)));
  }
  return add(Reshape{std::move(shape)}, {value});
}

Graph GraphBuilder::finish() && {
  verify(graph_);
  return std::move(graph_);
}

}  // namespace lamina
