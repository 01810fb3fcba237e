#include "graph/graph.h"

#include "core/error.h"

namespace lamina {

ValueId Graph::add_value(TensorType type) {
  element_count(type.shape);
  values.push_back({std::move(type), std::nullopt});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(Tensor tensor) {
  const ValueId id = add_value(tensor.type());
  values[id].constant = std::move(tensor);
  return id;
}

Node Graph::make_node(Op op, std::vector<ValueId> node_inputs, std::vector<LayerId> node_layers) {
  Node node{std::move(op), std::move(node_inputs), {}, std::move(node_layers)};
  for (TensorType& output : infer(node.op, operands(node))) {
    node.outputs.push_back(add_value(std::move(output)));
  }
  return node;
}

const Tensor* Graph::constant(ValueId id) const {
  if (id == kAbsent) return nullptr;
  const std::optional<Tensor>& tensor = values.at(id).constant;
  return tensor ? &*tensor : nullptr;
}

Operands Graph::operands(const Node& node) const {
  std::vector<std::optional<TensorType>> types(node.inputs.size());
  for (size_t index = 0; index < types.size(); ++index) {
    if (node.inputs[index] != kAbsent) types[index] = type(node.inputs[index]);
  }
  return Operands(std::move(types));
}

std::string Graph::describe(const Node& node) const {
  if (node.layers.empty()) return std::string(op_name(node.op));
  const SourceLayer& layer = layers.at(node.layers.front());
  return fmt::format("layer '{}' ({})", layer.name, layer.type);
}

void verify(const Graph& graph) {
  std::vector<bool> written(graph.values.size());
  const auto check_written = [&](ValueId id) {
    if (graph.constant(id) == nullptr && !written.at(id)) fail("value {} has no writer yet", id);
  };
  for (const Port& input : graph.inputs) written.at(input.value) = true;
  for (const Node& node : graph.nodes) {
    with_context(graph.describe(node), [&] {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) check_written(input);
      }
      std::vector<TensorType> declared;
      for (const ValueId output : node.outputs) {
        if (written.at(output)) fail("value {} is written twice", output);
        written[output] = true;
        declared.push_back(graph.type(output));
      }
      if (declared != infer(node.op, graph.operands(node))) fail("an output has the wrong type");
    });
  }
  for (const Port& output : graph.outputs) check_written(output.value);
}

}  // namespace lamina
