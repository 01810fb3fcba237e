#pragma once

#include "graph/graph.h"

// Results whose length depends on the data, such as a list of boxes. Shapes stay static: one axis
// of the value has room for the most cells that there could be, and an int64 scalar counts the real
// ones. The builder follows that axis through ops that treat each cell on its own, and refuses any
// other. A count leaves the graph as a port of its own, and the boundary trims the output to it.
namespace lamina {

struct CountedAxis {
  int axis = 0;
  ValueId count = kAbsent;

  bool operator==(const CountedAxis&) const = default;
};

// The counted axis of a node's first output, given that of each input.
// Throws if the op would mix the spare cells into its result.
std::optional<CountedAxis> follow_counted_axis(
    const Graph& graph, const Node& node, const std::vector<std::optional<CountedAxis>>& inputs);

// The outputs as users see them: no counts, and kFreeDim for a counted axis.
std::vector<TensorInfo> visible_outputs(const Graph& graph);

// Turns one tensor for each port into one for each visible output.
std::vector<Tensor> trim_outputs(const std::vector<Port>& ports, std::vector<Tensor> tensors);

}  // namespace lamina
