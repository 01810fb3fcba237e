#pragma once

#include "graph/graph.h"
#include "passes/layout/order.h"

namespace lamina {

// The axis that the node's kernel needs innermost in its activations, if any.
std::optional<int> row_axis(const Graph& graph, const Node& node);

// For a node with such an axis: whether this input, and its outputs, have it innermost.
// Outputs that do not are dense.
bool reads_rows(const Node& node, size_t index);
bool writes_rows(const Node& node);

// Whether the node's kernel also takes its data as dense NCHW.
bool takes_planar_data(const Graph& graph, const Node& node);

// What the readers of a value would like its writer to do. A wish that is not met costs a copy.
struct Wish {
  std::optional<Order> order;

  // The value belongs inside the output of this Concat, from cell `start` of its axis. Or `host` is
  // a Reshape or Transpose whose output belongs somewhere.
  const Node* host = nullptr;
  int64_t start = 0;

  std::optional<int32_t> port;  // without a host, the value belongs in this output of the graph
};

// One for each value.
std::vector<Wish> gather_wishes(const Graph& graph);

}  // namespace lamina
