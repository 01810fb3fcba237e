#pragma once

#include "graph/graph.h"

namespace lamina {

// Rewrites the graph into one that gives the same results for less work. It reads no large weights:
// new ones are deferred. Without `fuse`, no node takes on the work of another source layer.
// `integer_products` is the back end's trait.
void optimize(Graph& graph, bool fuse, bool integer_products = false);

// The part of that which suits a file for other engines: it folds constants and batch norms, and
// drops what does nothing. Activations and sums stay layers of their own.
void simplify(Graph& graph);

// The rules whose results any engine runs as well as what they replace, forward or backward.
void tidy(Graph& graph, bool fuse);

}  // namespace lamina
