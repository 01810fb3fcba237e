#pragma once

#include "formats/network.h"

namespace lamina::optimizer {

using Shapes = std::vector<Shape>;  // one for each input

// A network, simplified, at the input sizes from which the writer learns how to leave axes free.
struct Family {
  Graph graph;
  std::vector<Graph> resized;
  std::vector<Shapes> allowed;  // all that were tried and that the network takes
  std::vector<Shapes> to_run;   // a few small ones, on which to compare outputs
};

// `inputs` has kFreeDim on the axes that are to stay free. `size` is a likely height and width for
// them, if one is known. Throws if the network does not take enough sizes.
Family build_family(const Network& network, const std::vector<TensorInfo>& inputs,
                    std::optional<Pair> size);

// Gives the inputs of no stated shape the one number of channels that the network takes.
// Throws if there is none, or more than one.
std::vector<TensorInfo> with_channels(const Network& network, std::vector<TensorInfo> inputs);

// The first shapes that build_family tries, with a free batch of 1.
Shapes first_shapes(const Network& network, const std::vector<TensorInfo>& inputs,
                    std::optional<Pair> size);

}  // namespace lamina::optimizer
