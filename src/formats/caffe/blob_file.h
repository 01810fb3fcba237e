#pragma once

#include <filesystem>

#include "lamina/tensor.h"

namespace lamina {

// Reads a file that holds one blob, such as mean.binaryproto, which is float32 1xCxHxW in BGR
// order.
Tensor read_caffe_blob(const std::filesystem::path& path);

}  // namespace lamina
