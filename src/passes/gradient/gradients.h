#pragma once

#include "passes/gradient/parameters.h"

namespace lamina {

// Ports are named by their index in the graph.
struct GradientRequest {
  std::vector<ParameterId> parameters;  // each becomes an input, and gets a gradient
  std::vector<size_t> inputs;           // these get a gradient too
  std::vector<size_t> outputs;          // each gets an input for its own gradient
  bool dropout = false;                 // turns every Dropout on
  bool fuse = true;                     // as the plan will be made
};

// What `add_gradients` appended. Each list of the request has its like here, in the same order.
struct GradientPorts {
  struct Trained {
    size_t input;
    size_t gradient;  // an output
    Tensor value;     // as the file has it
  };
  // A BatchNorm with `by_batch`, whose running statistics the caller may want to update.
  struct Statistics {
    float momentum;
    int64_t samples;  // behind each mean
    size_t mean;      // outputs, as Moments gives them
    size_t variance;
    ParameterId running_mean;
    ParameterId running_variance;
    std::optional<ParameterId> count;
  };

  std::vector<Trained> parameters;
  std::vector<size_t> input_gradients;   // outputs
  std::vector<size_t> output_gradients;  // inputs
  std::optional<size_t> seed;            // the input that every Dropout takes, if any does
  std::vector<Statistics> statistics;    // of those whose running statistics are parameters
};

// Appends the backward pass to a graph as an importer built it: the gradients of
// sum(output times its gradient) over the requested outputs. They become outputs in the order in
// which they are finished. Each source layer with a part in it gets a `backward` twin, which the
// new nodes name. Throws, naming the layer, if the way leads through an op with no gradient.
//
// A batch norm stays as it is. To train on the statistics of the batch, first set `by_batch`.
GradientPorts add_gradients(Graph& graph, const GradientRequest& request);

}  // namespace lamina
