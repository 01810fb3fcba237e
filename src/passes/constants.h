#pragma once

#include "graph/graph.h"

// New constants from old ones. Large results are deferred, and stream from their sources.
namespace lamina {

// The output of a node whose inputs are all constant. Empty for any other node.
std::optional<Tensor> fold(const Graph& graph, const Node& node);

// Turns such nodes into constants.
void fold_constants(Graph& graph);

// The same for the Dequantize nodes of weights, which those two leave, and for all that follows.
void fold_stored_weights(Graph& graph);

// Multiplies each slice along the first axis by its own factor.
Tensor scale_rows(const Tensor& weights, std::vector<double> factors);

// Joins float32 tensors along the first axis.
Tensor stack_rows(std::vector<Tensor> parts);

// The elements of a small float32 tensor.
std::vector<double> read_doubles(const Tensor& tensor);
Tensor float_tensor(Shape shape, const std::vector<double>& values);

}  // namespace lamina
