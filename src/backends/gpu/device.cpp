#include "backends/gpu/device.h"

#include "core/error.h"

namespace lamina::gpu {

Window Convolution::window() const {
  const auto* conv = std::get_if<Conv>(&task.op);
  return conv != nullptr ? conv->window : std::get<SplitConv>(task.op).window;
}

int64_t Convolution::groups() const {
  const auto* conv = std::get_if<Conv>(&task.op);
  return conv != nullptr ? conv->groups : 1;
}

std::vector<SplitConv::Part> Convolution::parts() const {
  const auto* conv = std::get_if<Conv>(&task.op);
  if (conv == nullptr) return std::get<SplitConv>(task.op).parts;
  return {{task.outputs[0].shape[1], conv->activation}};
}

Precision parse_precision(std::string_view name) {
  if (name == "f32") return Precision::f32;
  if (name == "tf32") return Precision::tf32;
  if (name == "f16") return Precision::f16;
  if (name == "bf16") return Precision::bf16;
  fail("precision '{}' is not available on a GPU, which has 'f32', 'tf32', 'f16' and 'bf16'", name);
}

}  // namespace lamina::gpu
