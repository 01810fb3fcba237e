#include "train/caffe/caffemodel.h"

#include <map>

#include "train/weights.h"

namespace lamina::train {

void store_blob(const Tensor& tensor, caffe::training::Values& blob) {
  blob.mutable_shape()->mutable_dim()->Add(tensor.shape().begin(), tensor.shape().end());
  blob.set_data(tensor.data(), tensor.byte_size());
}

std::string serialize_caffemodel(const Graph& graph) {
  std::map<LayerId, std::map<int, size_t>> layers;  // the parameter of each blob
  for (size_t index = 0; index < graph.parameters.size(); ++index) {
    for (const Parameter::Blob& blob : graph.parameters[index].blobs) {
      layers[blob.layer][blob.index] = index;
    }
  }
  std::string bytes;
  for (const auto& [id, blobs] : layers) {
    caffe::training::TrainedNet part;
    caffe::training::TrainedLayer& layer = *part.add_layer();
    layer.set_name(graph.layers[id].name);
    layer.set_type(graph.layers[id].type);
    for (const auto& [index, parameter] : blobs) {
      store_blob(weights_of(graph, parameter), *layer.add_blobs());
    }
    part.AppendToString(&bytes);
  }
  return bytes;
}

}  // namespace lamina::train
