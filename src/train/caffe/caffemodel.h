#pragma once

#include "formats/caffe/training.pb.h"
#include "graph/graph.h"

namespace lamina::train {

void store_blob(const Tensor& tensor, caffe::training::Values& blob);

// The bytes of a .caffemodel with the parameters of a graph from a Caffe definition.
std::string serialize_caffemodel(const Graph& graph);

}  // namespace lamina::train
