#include "formats/onnx/network.h"

#include "formats/dataflow/network.h"
#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {

std::unique_ptr<Network> open(const std::filesystem::path& path, const OpenOptions& options) {
  return dataflow::open(read_model(path), rules(),
                        {.name = path.stem().string(), .format = "onnx", .path = path}, options);
}

}  // namespace lamina::onnx
