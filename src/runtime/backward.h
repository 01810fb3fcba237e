#pragma once

#include "runtime/session.h"

// The two backward passes that a session plans. Both return CompiledModel::parameters.
namespace lamina {

// For the model as it runs, from these outputs to every floating input and every parameter.
// Their gradients replace the graph's outputs.
NamedTensors add_backward_pass(Graph& graph, const std::vector<std::string>& outputs);

// For a step of training, from every floating output to the parameters alone.
NamedTensors add_training_step(Graph& graph, bool fuse);

}  // namespace lamina
