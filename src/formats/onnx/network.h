#pragma once

#include "formats/network.h"

namespace lamina::onnx {

std::unique_ptr<Network> open(const std::filesystem::path& path, const OpenOptions& options);

}  // namespace lamina::onnx
