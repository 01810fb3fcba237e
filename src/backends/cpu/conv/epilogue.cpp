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

}  // namespace

int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(lanes)(); }

Epilogue::Epilogue(const ConvProblem& problem, int64_t groups)
    : parts_(problem.parts),
      residual_pitch_(problem.residual_pitch),
      zeros_(problem.filters()),
      activate_(HWY_DYNAMIC_DISPATCH(activator)()) {
  const int64_t lanes = vector_lanes();
  int64_t filter = 0;
  for (int64_t part = 0; part < std::ssize(parts_); ++part) {
    const SplitActivation split(parts_[part].activation);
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
    const auto add = [&](const float* data, int64_t pitch) {
      lookahead.add(data + pixels.begin * pitch + channels.begin, pitch, pixels.size(),
                    channels.size());
    };
    add(buffers.output(part), parts_[part].pitch);
    if (residual_pitch_ > 0 && buffers.input(kResidual) != buffers.output(part)) {
      add(buffers.input(kResidual), residual_pitch_);
    }
  }
}

}  // namespace lamina::cpu
#endif
