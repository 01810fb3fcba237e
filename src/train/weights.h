#pragma once

#include "graph/graph.h"

// The parameters of graphs that are unfolded, so that a new constant reaches all its uses.
namespace lamina::train {

Tensor& weights_of(Graph& graph, size_t parameter);
const Tensor& weights_of(const Graph& graph, size_t parameter);

// Gives `to` the very tensors of `from`, wherever a parameter has the same name. Returns, for each
// of its parameters, whether it does.
std::vector<bool> share_weights(const Graph& from, Graph& to);

// For each parameter, the first layer that uses it.
std::vector<LayerId> parameter_layers(const Graph& graph);

// Zeroed float32 tensors that lie one after another, each on a cache line of its own.
std::vector<Tensor> adjacent_tensors(const std::vector<Shape>& shapes);

// The memory from the start of one such tensor to the end of a later one.
std::span<float> span_of(Tensor& first, Tensor& last);

}  // namespace lamina::train
