#include "backends/reference/evaluate.h"

#include "backends/reference/compute.h"
#include "core/error.h"
#include "graph/counted.h"

namespace lamina::reference {
namespace {

Operands types_of(const Inputs& inputs) {
  std::vector<std::optional<TensorType>> types(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index]) types[index] = inputs[index]->type();
  }
  return Operands(std::move(types));
}

template <class Known>
std::vector<Tensor> outputs_of(const Known& op, const Inputs& in, const TensorType& type) {
  Tensor y = Tensor::uninitialized(type);
  if constexpr (requires { compute_rows(op, in, y); }) {
    return {y, Tensor::of<int64_t>({}, {compute_rows(op, in, y)})};
  } else if constexpr (requires { compute_all(op, in); }) {
    return compute_all(op, in);
  } else {
    if (y.size() > 0) compute(op, in, y);
    return {y};
  }
}

std::vector<Tensor> outputs_of(const SplitConv& op, const Inputs& in, const TensorType&) {
  std::vector<Tensor> outputs;
  int64_t first = 0;
  for (const SplitConv::Part& part : op.parts) {
    Inputs own = in;
    for (const size_t input : {kWeights, kBias}) {
      if (input < in.size() && in[input]) {
        own[input] = evaluate(Slice{0, first, part.channels}, {in[input]})[0];
      }
    }
    outputs.push_back(evaluate(Conv{op.window, 1, part.activation}, own)[0]);
    first += part.channels;
  }
  return outputs;
}

// How often each value is read. The graph's outputs count as readers.
std::vector<int64_t> count_readers(const Graph& graph) {
  std::vector<int64_t> readers(graph.values.size());
  for (const Port& output : graph.outputs) ++readers[output.value];
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kAbsent) ++readers[input];
    }
  }
  return readers;
}

// The constants and inputs, by value.
Inputs known_values(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail("{} inputs came, expected {}", inputs.size(), graph.inputs.size());
  }
  Inputs values;
  for (const Value& value : graph.values) values.push_back(value.constant);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Port& port = graph.inputs[index];
    const TensorType& expected = graph.type(port.value);
    if (inputs[index].type() != expected) {
      fail("input '{}' is {} {}, expected {} {}", port.name, to_string(inputs[index].dtype()),
           to_string(inputs[index].shape()), to_string(expected.dtype), to_string(expected.shape));
    }
    values[port.value] = inputs[index];
  }
  return values;
}

}  // namespace

std::vector<Tensor> evaluate(const Op& op, const Inputs& inputs) {
  const TensorType type = infer(op, types_of(inputs)).front();
  return std::visit([&](const auto& known) { return outputs_of(known, inputs, type); }, op);
}

std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs) {
  Inputs values = known_values(graph, inputs);
  std::vector<int64_t> readers = count_readers(graph);
  for (const Node& node : graph.nodes) {
    Inputs operands;
    for (const ValueId input : node.inputs) {
      operands.push_back(input == kAbsent ? std::nullopt : values[input]);
      if (input != kAbsent && --readers[input] == 0) values[input].reset();
    }
    const std::vector<Tensor> results =
        with_context(graph.describe(node), [&] { return evaluate(node.op, operands); });
    for (size_t index = 0; index < results.size(); ++index) {
      values[node.outputs[index]] = results[index];
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) outputs.push_back(values[output.value].value());
  return trim_outputs(graph.outputs, std::move(outputs));
}

}  // namespace lamina::reference
