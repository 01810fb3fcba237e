#include "runtime/backward.h"

#include <fmt/ranges.h>

#include "core/error.h"
#include "passes/gradient/gradients.h"

namespace lamina {
namespace {

size_t find_output(const Graph& graph, const std::string& name) {
  std::vector<std::string_view> names;
  std::optional<size_t> found;
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const Port& port = graph.outputs[index];
    if (!port.counts) {
      names.push_back(port.name);
      if (port.name == name) found = index;
    } else if (port.counts->output == found) {
      fail("the length of output '{}' depends on the data, so it passes no gradient back", name);
    }
  }
  if (!found) fail("the model has no output '{}'; it has '{}'", name, fmt::join(names, "', '"));
  return *found;
}

std::vector<size_t> floating_ports(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < ports.size(); ++index) {
    if (is_floating(graph.type(ports[index].value).dtype)) indices.push_back(index);
  }
  return indices;
}

NamedTensors differentiate(Graph& graph, GradientRequest request) {
  request.parameters = trainable_parameters(graph);
  NamedTensors parameters;
  for (const GradientPorts::Trained& trained : add_gradients(graph, request).parameters) {
    parameters.emplace_back(graph.inputs[trained.input].name, trained.value);
  }
  return parameters;
}

}  // namespace

NamedTensors add_backward_pass(Graph& graph, const std::vector<std::string>& outputs) {
  GradientRequest request{.inputs = floating_ports(graph, graph.inputs)};
  for (const std::string& name : outputs) request.outputs.push_back(find_output(graph, name));
  NamedTensors parameters = differentiate(graph, request);
  const auto gradients = static_cast<std::ptrdiff_t>(request.inputs.size() + parameters.size());
  graph.outputs.erase(graph.outputs.begin(), graph.outputs.end() - gradients);
  return parameters;
}

NamedTensors add_training_step(Graph& graph, bool fuse) {
  for (Node& node : graph.nodes) {
    if (auto* norm = std::get_if<BatchNorm>(&node.op)) norm->by_batch = true;
  }
  NamedTensors parameters = differentiate(
      graph, {.outputs = floating_ports(graph, graph.outputs), .dropout = true, .fuse = fuse});
  if (parameters.empty()) fail("the model has no parameters, so training has no backward pass");
  return parameters;
}

}  // namespace lamina
