#include "backends/gpu/device.h"

#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu {

Source Source::named(std::string_view job) && {
  name = fmt::format("lamina_{}", job);
  return std::move(*this);
}

std::string Source::specialised() const {
  std::string head = fmt::format("#define NAME {}\n#define SIZES\n", name);
  for (const auto& [size, value] : sizes) head += fmt::format("#define {} {}\n", size, value);
  return head + text;
}

Routine through_scratch(const Routine& routine, size_t bytes, const Launch& finish) {
  const size_t rest_at = round_up(bytes, kArenaAlignment);
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    std::vector<Address> inner(at.begin(), at.end() - 2);
    inner.insert(inner.end(), {at.back(), at.back() + rest_at});
    routine.launch(queue, inner);
    finish(queue, std::array{at.back(), at[at.size() - 2]});
  };
  return {routine.name, launch, rest_at + routine.scratch_bytes, routine.gain};
}

Routine packing_each_time(const Routine& routine) {
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    std::vector<Address> inner(at.begin(), at.end());
    for (const Conversion& conversion : routine.packing) {
      conversion.launch(queue, std::array{inner[kWeights], inner.back()});
      inner[kWeights] = inner.back();
      inner.back().offset += round_up(conversion.bytes, kArenaAlignment);
    }
    routine.launch(queue, inner);
  };
  size_t bytes = routine.scratch_bytes;
  for (const Conversion& each : routine.packing) bytes += round_up(each.bytes, kArenaAlignment);
  return {routine.name, launch, bytes, routine.gain};
}

Window Convolution::window() const {
  if (const auto* split = std::get_if<SplitConv>(&task.op)) return split->window;
  return is_weight_gradient() ? std::get<WeightGradient>(task.op).window
                              : std::get<Conv>(task.op).window;
}

int64_t Convolution::groups() const {
  if (const auto* conv = std::get_if<Conv>(&task.op)) return conv->groups;
  return is_weight_gradient() ? std::get<WeightGradient>(task.op).groups : 1;
}

std::vector<SplitConv::Part> Convolution::parts() const {
  if (const auto* split = std::get_if<SplitConv>(&task.op)) return split->parts;
  if (is_weight_gradient()) return {};
  return {{task.outputs[0].shape[1], std::get<Conv>(task.op).activation}};
}

int64_t Convolution::pixels() const {
  const View& y = is_weight_gradient() ? input(kWeights) : task.outputs[0];
  return y.size() / y.shape[1];
}

Precision parse_precision(std::string_view name) {
  if (name == "f32") return Precision::f32;
  if (name == "tf32") return Precision::tf32;
  if (name == "f16") return Precision::f16;
  if (name == "bf16") return Precision::bf16;
  fail("precision '{}' is not available on a GPU, which has 'f32', 'tf32', 'f16' and 'bf16'", name);
}

}  // namespace lamina::gpu
