#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/caffe/schema.pb.h"

namespace lamina::caffe {

using BlobId = size_t;  // an index into Net::blobs

struct Layer {
  schema::Layer spec;
  std::string unknown_field;  // why to refuse the layer, should it be needed
  std::vector<BlobId> bottoms;
  std::vector<BlobId> tops;
  std::optional<int> position;  // among the file's layers

  std::string describe() const;  // "layer 'conv1' (Convolution)"
};

// One writing of a name. An in-place layer reads one blob and writes another of the same name.
struct Blob {
  std::string name;
  size_t writer = 0;
  std::vector<size_t> readers;  // a layer is here once for each time that it names the blob
};

// The layers of one phase, in running order.
struct Net {
  std::string name;
  schema::Phase phase = schema::TEST;
  std::vector<Layer> layers;
  std::vector<Blob> blobs;
  std::unordered_map<std::string, BlobId> latest;  // the last writing of each name

  // Appends a layer and connects it to those before it.
  void add(Layer layer);
};

// The part of a net that leads from some blobs to others.
struct Cut {
  std::vector<size_t> layers;
  std::vector<BlobId> inputs;
  std::vector<BlobId> outputs;
};

// An empty list stands for the net's own inputs or outputs.
Cut cut(const Net& net, const std::vector<std::string>& inputs,
        const std::vector<std::string>& outputs);

}  // namespace lamina::caffe
