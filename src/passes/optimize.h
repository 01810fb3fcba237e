#pragma once

#include "graph/graph.h"

namespace lamina {

// Rewrites the graph into one that gives the same results for less work. It reads no large weights:
// new ones are deferred. Without `fuse`, no node takes on the work of another source layer.
void optimize(Graph& graph, bool fuse);

}  // namespace lamina
