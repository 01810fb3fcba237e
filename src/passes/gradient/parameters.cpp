#include "passes/gradient/parameters.h"

#include "core/error.h"
#include "passes/is_op.h"

namespace lamina {
namespace {

// For each value, the position of the first node that needs it. That of an output is past the last.
std::vector<size_t> first_readers(const Graph& graph) {
  std::vector<size_t> readers(graph.values.size(), SIZE_MAX);
  const auto note = [&](const Node& node, size_t position) {
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) readers[id] = std::min(readers[id], position);
    }
  };
  for (const Port& output : graph.outputs) readers[output.value] = graph.nodes.size();
  for (size_t index = 0; index < graph.nodes.size(); ++index) note(graph.nodes[index], index);
  for (size_t index = graph.derivations.size(); index-- > 0;) {
    note(graph.derivations[index], readers[graph.derivations[index].output()]);
  }
  return readers;
}

bool is_binary(const Node* node, Binary::Kind kind) {
  return is_op<Binary>(node) && op_of<Binary>(node)->kind == kind;
}

// Keras spells a batch norm out: gain = rsqrt(variance + epsilon) scale, and shift - mean gain.
// Marks the values that stand for such a variance or mean.
std::vector<bool> spelt_out_statistics(const Graph& graph) {
  std::vector<bool> statistics(graph.values.size());
  std::vector<const Node*> writers(graph.values.size());
  const auto unmoved = [&](ValueId id) {
    while (is_op<Reshape, Transpose, Cast, Copy>(writers[id])) id = writers[id]->inputs[0];
    return id;
  };
  std::vector<bool> gains(graph.values.size());
  for (const std::vector<Node>* nodes : {&graph.derivations, &graph.nodes}) {
    for (const Node& node : *nodes) {
      writers[node.output()] = &node;
      if (!is_op<Unary, Binary>(&node)) continue;
      ValueId first = unmoved(node.inputs[0]);
      gains[node.output()] = gains[first];
      if (is_op<Unary>(&node) && op_of<Unary>(&node)->function.kind == Activation::Kind::sqrt) {
        if (is_binary(writers[first], Binary::Kind::add)) first = unmoved(writers[first]->input(0));
        statistics[first] = gains[node.output()] = true;
      } else if (is_binary(&node, Binary::Kind::subtract)) {
        const Node* product = writers[unmoved(node.inputs[1])];
        if (is_binary(product, Binary::Kind::multiply) && gains[unmoved(product->inputs[1])]) {
          statistics[unmoved(product->inputs[0])] = true;
        }
      }
    }
  }
  return statistics;
}

}  // namespace

std::vector<ParameterId> trainable_parameters(const Graph& graph) {
  std::vector<bool> moves_outputs(graph.values.size());
  for (const Port& output : graph.outputs) moves_outputs[output.value] = true;
  for (const std::vector<Node>* nodes : {&graph.nodes, &graph.derivations}) {
    for (size_t position = nodes->size(); position-- > 0;) {
      const Node& node = (*nodes)[position];
      if (!moves_outputs[node.output()] || !is_floating(graph.type(node.output()).dtype)) continue;
      const size_t end =
          is_op<BatchNorm>(&node) ? size_t{BatchNorm::kRunningMean} : node.inputs.size();
      for (size_t index = 0; index < end; ++index) {
        if (node.inputs[index] != kAbsent) moves_outputs[node.inputs[index]] = true;
      }
    }
  }
  const std::vector<bool> statistics = spelt_out_statistics(graph);
  std::vector<ParameterId> ids;
  for (ParameterId id = 0; id < graph.parameters.size(); ++id) {
    const ValueId value = graph.parameters[id].value;
    if (moves_outputs[value] && !statistics[value]) ids.push_back(id);
  }
  return ids;
}

// Each goes just before its first reader, so that its gradient comes just after that reader's.
void unfold_parameters(Graph& graph) {
  const std::vector<size_t> readers = first_readers(graph);
  std::vector<std::vector<Node>> before(graph.nodes.size() + 1);
  for (Node& node : graph.derivations) {
    const size_t reader = readers[node.output()];
    if (reader == SIZE_MAX) continue;
    if (reader < graph.nodes.size()) node.layers = graph.nodes[reader].layers;
    graph.values[node.output()].constant.reset();
    before[reader].push_back(std::move(node));
  }
  std::vector<Node> nodes;
  for (size_t index = 0; index < before.size(); ++index) {
    std::move(before[index].begin(), before[index].end(), std::back_inserter(nodes));
    if (index < graph.nodes.size()) nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
  graph.derivations.clear();
}

std::vector<Tensor> make_inputs(Graph& graph, std::span<const ParameterId> parameters) {
  unfold_parameters(graph);
  std::vector<Tensor> tensors;
  for (const ParameterId id : parameters) {
    const Parameter& parameter = graph.parameters.at(id);
    std::optional<Tensor>& constant = graph.values[parameter.value].constant;
    if (!constant) fail("parameter '{}' is an input already", parameter.name);
    tensors.push_back(std::move(*constant));
    constant.reset();
    graph.inputs.push_back({parameter.name, parameter.value});
  }
  return tensors;
}

}  // namespace lamina
