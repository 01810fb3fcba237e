#pragma once

#include <filesystem>

#include "formats/caffe/net.h"
#include "formats/caffe/stored_blob.h"

namespace lamina::caffe {

// What a .caffemodel holds for the layers of one net.
struct TrainedWeights {
  std::filesystem::path path;
  std::unordered_map<std::string, std::vector<StoredBlob>> by_layer;
  std::unordered_map<std::string, StoredBlob> by_shared_name;
};

// Reads a file of any generation, and passes over the layers that `net` lacks.
TrainedWeights read_caffemodel(const std::filesystem::path& path, const Net& net);

}  // namespace lamina::caffe
