#include "passes/gradient/gradients.h"

#include <map>
#include <numeric>

#include "core/error.h"
#include "passes/constants.h"
#include "passes/gradient/tape.h"
#include "passes/optimize.h"
#include "passes/rules/lowering.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

// Dense has the faster kernels, in both directions.
ValueId matrix_to_dense(Rewriter& rewriter, const Node& node) {
  if (!is_op<MatMul>(&node)) return kAbsent;
  const Shape matrix = rewriter.shape(node.inputs[1]);
  if (matrix.size() != 2 || element_count(matrix) == 0) return kAbsent;
  const ValueId weights = rewriter.add(Transpose{{1, 0}}, {node.inputs[1]}, node.layers);
  return rewriter.add(Dense{}, {node.inputs[0], weights}, node.layers);
}

// The gradient of such a pair takes no pass of its own for the clamp.
ValueId clamp_into_normalize(Rewriter& rewriter, const Node& node) {
  const auto* unary = op_of<Unary>(&node);
  const bool fits = unary != nullptr && is_clamp(unary->function) &&
                    is_op<Normalize>(rewriter.writer(node.inputs[0]));
  return fits ? fuse_activation(rewriter, node) : kAbsent;
}

size_t add_port(std::vector<Port>& ports, std::string name, ValueId value) {
  ports.push_back({std::move(name), value});
  return ports.size() - 1;
}

std::optional<size_t> turn_dropout_on(Graph& graph) {
  std::optional<size_t> port;
  uint32_t streams = 0;
  for (Node& node : graph.nodes) {
    auto* dropout = std::get_if<Dropout>(&node.op);
    if (dropout == nullptr || dropout->ratio == 0) continue;
    if (!port) port = add_port(graph.inputs, "seed", graph.add_value({DType::i32, {2}}));
    dropout->stream = streams++;
    node.inputs = {node.inputs[0], graph.inputs[*port].value};
    with_context(graph.describe(node), [&] { infer(node.op, graph.operands(node)); });
  }
  return port;
}

// The part of `optimize` that makes the backward pass cheaper too.
void prepare(Graph& graph, bool fuse) {
  fold_constants(graph);
  nest_concats(graph);
  tidy(graph, fuse);
  rewrite(graph, {matrix_to_dense, merge_transposes, remove_no_op, affine_into_batch_norm}, fuse);
}

// Also makes outputs of the statistics that the batch norms take from the batch.
std::vector<GradientPorts::Statistics> lower_batch_norms(Graph& graph, bool fuse) {
  std::vector<Node> norms;
  std::copy_if(graph.nodes.begin(), graph.nodes.end(), std::back_inserter(norms),
               [](const Node& node) {
                 return is_op<BatchNorm>(&node) && op_of<BatchNorm>(&node)->by_batch;
               });
  rewrite(graph, {batch_norm_to_affine, batch_norm_to_normalize}, fuse);

  std::map<ValueId, std::optional<ParameterId>> ids;
  for (ParameterId id = 0; id < graph.parameters.size(); ++id) ids[graph.parameters[id].value] = id;
  std::vector<GradientPorts::Statistics> statistics;
  auto next = norms.begin();
  for (const Node& moments : graph.nodes) {
    if (!is_op<Moments>(&moments)) continue;
    const Node& norm = *next++;
    const std::optional<ParameterId> mean = ids[norm.inputs[BatchNorm::kRunningMean]];
    const std::optional<ParameterId> variance = ids[norm.inputs[BatchNorm::kRunningVariance]];
    if (!mean || !variance) continue;
    const TensorType& data = graph.type(norm.output());
    statistics.push_back(
        {std::get<BatchNorm>(norm.op).momentum, data.size() / data.shape[1],
         add_port(graph.outputs, graph.parameters[*mean].name, moments.outputs[0]),
         add_port(graph.outputs, graph.parameters[*variance].name, moments.outputs[1]), *mean,
         *variance, ids[norm.input(BatchNorm::kCount)]});
  }
  rewrite(graph, {residual_into_normalize, clamp_into_normalize}, fuse);
  return statistics;
}

void check_floating(const Graph& graph, const Port& port, std::string_view role) {
  const DType dtype = graph.type(port.value).dtype;
  if (!is_floating(dtype))
    fail("{} '{}' is {}, so it has no gradient", role, port.name, to_string(dtype));
}

std::vector<size_t> add_output_gradients(Graph& graph, const std::vector<size_t>& outputs) {
  std::vector<size_t> ports;
  for (const size_t index : outputs) {
    const Port& output = graph.outputs.at(index);
    check_floating(graph, output, "output");
    ports.push_back(add_port(graph.inputs, output.name + " gradient",
                             graph.add_value({DType::f32, graph.shape(output.value)})));
  }
  return ports;
}

// Makes an output of each input's gradient. Values are numbered in running order.
std::vector<size_t> add_results(Graph& graph, gradient::Tape& tape,
                                const std::vector<size_t>& inputs) {
  std::multimap<ValueId, size_t> finished;
  for (size_t index = 0; index < inputs.size(); ++index) {
    finished.emplace(tape.gradient_of(graph.inputs[inputs[index]].value), index);
  }
  std::vector<size_t> ports(inputs.size());
  for (const auto& [value, index] : finished) {
    ports[index] = add_port(graph.outputs, graph.inputs[inputs[index]].name, value);
  }
  return ports;
}

}  // namespace

GradientPorts add_gradients(Graph& graph, const GradientRequest& request) {
  GradientPorts ports;
  std::vector<size_t> sources(request.parameters.size());
  std::iota(sources.begin(), sources.end(), graph.inputs.size());
  sources.insert(sources.end(), request.inputs.begin(), request.inputs.end());
  std::vector<Tensor> values = make_inputs(graph, request.parameters);
  ports.output_gradients = add_output_gradients(graph, request.outputs);
  if (request.dropout) ports.seed = turn_dropout_on(graph);
  prepare(graph, request.fuse);
  ports.statistics = lower_batch_norms(graph, request.fuse);

  std::vector<ValueId> source_values;
  for (const size_t source : sources) {
    check_floating(graph, graph.inputs.at(source), "input");
    source_values.push_back(graph.inputs[source].value);
  }
  gradient::Tape tape(graph, source_values);
  for (size_t index = 0; index < request.outputs.size(); ++index) {
    tape.accumulate(graph.outputs[request.outputs[index]].value,
                    graph.inputs[ports.output_gradients[index]].value);
  }
  tape.run();

  const std::vector<size_t> results = add_results(graph, tape, sources);
  for (size_t index = 0; index < values.size(); ++index) {
    ports.parameters.push_back({sources[index], results[index], std::move(values[index])});
  }
  ports.input_gradients.assign(results.begin() + std::ssize(values), results.end());
  verify(graph);
  return ports;
}

}  // namespace lamina
