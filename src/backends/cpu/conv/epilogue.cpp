#include "backends/cpu/conv/epilogue.h"

#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

namespace {
int64_t lanes() { return kLanes; }
auto activator() { return &activate; }
}  // namespace

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(lanes);
HWY_EXPORT(activator);
using HWY_NAMESPACE::SplitActivation;

// Everything is counted in steps of the output, with its zero point added.
Requantization requantization_of(const QuantizedForm& quantized) {
  const QuantizedConv& op = quantized.op;
  const Quantization output = op.output.value_or(Quantization{});
  const Quantization residual = quantized.byte_residual ? op.residual : Quantization{};
  Requantization form{op.output.has_value(), quantized.byte_residual,
                      residual.scale / output.scale};
  form.offset = static_cast<float>(output.zero_point) -
                static_cast<float>(residual.zero_point) * form.addend_scale;
  if (op.before_residual) {
    form.rounds = true;
    form.low = static_cast<float>(-op.before_residual->zero_point);
    form.high = form.low + 255;
    form.scale = op.before_residual->scale / output.scale;
  }
  return form;
}

float stored(float real, const Quantization& quantization) {
  return std::clamp(real / quantization.scale + static_cast<float>(quantization.zero_point), 0.0F,
                    255.0F);
}

}  // namespace

int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(lanes)(); }

Epilogue::Epilogue(const ConvProblem& problem, int64_t groups)
    : parts_(problem.parts),
      residual_pitch_(problem.residual_pitch),
      zeros_(problem.filters()),
      form_(problem.quantized ? requantization_of(*problem.quantized) : Requantization{}),
      activate_(HWY_DYNAMIC_DISPATCH(activator)()) {
  const int64_t lanes = vector_lanes();
  int64_t filter = 0;
  for (int64_t part = 0; part < std::ssize(parts_); ++part) {
    SplitActivation split(parts_[part].activation);
    if (form_.byte_out) {
      split.low = stored(split.low, *problem.quantized->op.output);
      split.high = stored(split.high, *problem.quantized->op.output);
    }
    parts_[part].activation = split.rest;
    only_clamps_ = only_clamps_ && split.rest.is_identity();
    const int64_t width = parts_[part].channels / groups;
    for (int64_t channel = 0; channel < parts_[part].channels;) {
      const int64_t count = std::min(lanes, width - channel % width);
      strips_.push_back({part, channel, filter, count, split.low, split.high});
      channel += count;
      filter += count;
    }
  }
}

int64_t Epilogue::count_strips(const ConvProblem& problem, int64_t lanes) {
  int64_t count = 0;
  for (const ConvProblem::Part& part : problem.parts) {
    count += problem.groups * ceil_div(part.channels / problem.groups, lanes);
  }
  return count;
}

void Epilogue::load_bias(const ConvProblem& problem) {
  bias_.resize(zeros_ + kMaxLanes);
  if (problem.bias) problem.bias->read(0, std::span(bias_).first(zeros_));
  if (problem.quantized) load_scales(*problem.quantized);
}

void Epilogue::load_scales(const QuantizedForm& quantized) {
  const QuantizedConv& op = quantized.op;
  const double step = op.before_residual.value_or(op.output.value_or(Quantization{})).scale;
  scales_.resize(bias_.size());
  quantized.weight_scales.read(0, std::span(scales_).first(zeros_));
  for (int64_t filter = 0; filter < zeros_; ++filter) {
    scales_[filter] = static_cast<float>(scales_[filter] * (op.data.scale / step));
    bias_[filter] = static_cast<float>(bias_[filter] / step + (form_.rounds ? 0 : form_.offset));
  }
}

Range Epilogue::channels_of(int64_t part, Range strips) const {
  const Strip& first = strips_[strips.begin];
  const Strip& last = strips_[strips.end - 1];
  return {part == first.part ? first.channel : 0,
          part == last.part ? last.channel + last.count : parts_[part].channels};
}

void Epilogue::activate(const Buffers& buffers, Range strips, int64_t pixel, int64_t count,
                        int64_t step) const {
  if (only_clamps_) return;
  for (int64_t part = strips_[strips.begin].part; part <= strips_[strips.end - 1].part; ++part) {
    const Range channels = channels_of(part, strips);
    const int64_t pitch = parts_[part].pitch;
    float* out = buffers.output(part) + pixel * pitch + channels.begin;
    activate_(parts_[part].activation, out, step * pitch, out, step * pitch, count,
              channels.size());
  }
}

void Epilogue::look_ahead(const Buffers& buffers, Range strips, Range pixels,
                          Lookahead& lookahead) const {
  for (int64_t part = strips_[strips.begin].part; part <= strips_[strips.end - 1].part; ++part) {
    const Range channels = channels_of(part, strips);
    const auto add = [&](const float* data, int64_t pitch, int64_t bytes) {
      lookahead.add(bytes_after(data, (pixels.begin * pitch + channels.begin) * bytes), pitch,
                    pixels.size(), channels.size(), bytes);
    };
    add(buffers.output(part), parts_[part].pitch, form_.out_bytes());
    if (residual_pitch_ > 0 && buffers.input(kResidual) != buffers.output(part)) {
      add(buffers.input(kResidual), residual_pitch_, form_.addend_bytes());
    }
  }
}

}  // namespace lamina::cpu
#endif
