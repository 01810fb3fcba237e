#pragma once

#include <span>

#include "graph/graph.h"

// Work on the parameters of a graph as an importer built it, before `optimize`.
namespace lamina {

using ParameterId = size_t;  // an index into Graph::parameters

// Those that training can move: the outputs depend on them, and not just as running statistics.
std::vector<ParameterId> trainable_parameters(const Graph& graph);

// Turns the graph's derivations back into nodes. From then on, a parameter's constant may be
// replaced with another, and all that is computed from it follows.
void unfold_parameters(Graph& graph);

// Appends an input for each of these, in this order. Returns the constants that they were.
std::vector<Tensor> make_inputs(Graph& graph, std::span<const ParameterId> parameters);

}  // namespace lamina
