#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace lamina::onnx {

struct WriteOptions {
  std::string name;
  // The same nodes, built for other input sizes. An axis of an input on which they differ is free
  // in the file, so one with a larger batch is enough to free the batch. Their weights are not
  // read.
  std::vector<Graph> resized;
  std::map<std::string, std::string> metadata;
};

// The bytes of a standard ONNX file, for replace_file. Nodes are named after their source layers.
// Throws if an op has no ONNX form, if it cannot follow a free axis, or if the file would pass 2
// GB.
std::string serialize(const Graph& graph, const WriteOptions& options = {});

// Whether one graph can stand among the `resized` of the other.
bool has_same_nodes(const Graph& a, const Graph& b);

}  // namespace lamina::onnx
