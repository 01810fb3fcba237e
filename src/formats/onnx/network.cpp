#include "formats/onnx/network.h"

#include "formats/dataflow/network.h"
#include "formats/onnx/spelled_out.h"

namespace lamina::onnx {

std::unique_ptr<Network> open(const std::filesystem::path& path, const OpenOptions& options) {
  NetworkInfo info{.name = path.stem().string(), .format = "onnx", .path = path};
  Model model = read_model(path, info.metadata);
  join_spelled_out(model.body, info.metadata);
  return dataflow::open(model, rules(), std::move(info), options);
}

}  // namespace lamina::onnx
