#pragma once

#include "backends/host.h"
#include "graph/graph.h"

// Plain loops with float64 sums: the oracle of the tests, and the constant folder.
namespace lamina::reference {

std::vector<Tensor> evaluate(const Op& op, const std::vector<std::optional<Tensor>>& inputs);

// Inputs and outputs are in the order of the graph's ports.
std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs);

// Runs any task, in any layout, through `evaluate`.
std::unique_ptr<HostKernel> make_kernel(const Task& task);

}  // namespace lamina::reference
