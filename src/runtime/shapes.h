#pragma once

#include "formats/network.h"
#include "lamina/model.h"

// How declared shapes, options and a run's tensors settle the shapes of a model's ports.
namespace lamina {

// Throws, listing the inputs, if none has this name.
void check_input_name(const std::vector<TensorInfo>& inputs, const std::string& name);

// The declared inputs with the options' shapes, and then their batch, applied.
std::vector<TensorInfo> apply_options(std::vector<TensorInfo> inputs, const LoadOptions& options);

// A full shape for each input: the one given, or else its own with a free batch of 1.
std::vector<Shape> settle_shapes(const std::vector<TensorInfo>& inputs, const InputShapes& given);

// Builds the graph. If that fails for a shape that the model does not declare, the error says so.
ImportedGraph build_graph(const Network& network, const std::vector<Shape>& shapes);

// Builds the graph with two different sizes for every free dimension of `inputs`. A dimension of an
// output is fixed only if both builds agree on it.
std::vector<TensorInfo> probe_outputs(const Network& network,
                                      const std::vector<TensorInfo>& inputs);

}  // namespace lamina
