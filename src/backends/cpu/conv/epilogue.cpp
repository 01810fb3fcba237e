#include "backends/cpu/conv/epilogue.h"

#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

void finish_partial(const Target& target, const float* sums, int64_t count, int64_t pixel,
                    int64_t step) {
  const auto [out, pitch, addend, addend_pitch, bias, lanes, low, high] = target;
  for (int64_t i = 0; i < count; ++i, pixel += step) {
    Vec sum = load(sums + i * kLanes);
    if (addend != nullptr) sum += load(addend + pixel * addend_pitch, lanes);
    store(clamp(sum, splat(low), splat(high)), out + pixel * pitch, lanes);
  }
}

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

int64_t Epilogue::count_strips(const ConvProblem& problem, int64_t groups) {
  int64_t count = 0;
  for (const ConvProblem::Part& part : problem.parts) {
    count += groups * ceil_div(part.channels / groups, vector_lanes());
  }
  return count;
}

void Epilogue::load_bias(const ConvProblem& problem) {
  bias_.resize(zeros_ + kMaxLanes);
  if (problem.bias) problem.bias->read(0, std::span(bias_).first(zeros_));
}

void Epilogue::activate(const Buffers& buffers, Range strips, int64_t pixel, int64_t count,
                        int64_t step) const {
  if (only_clamps_) return;
  const Strip& first = strips_[strips.begin];
  const Strip& last = strips_[strips.end - 1];
  for (int64_t index = first.part; index <= last.part; ++index) {
    const ConvProblem::Part& part = parts_[index];
    const int64_t begin = index == first.part ? first.channel : 0;
    const int64_t end = index == last.part ? last.channel + last.count : part.channels;
    float* out = buffers.output(index) + pixel * part.pitch + begin;
    activate_(part.activation, out, step * part.pitch, out, step * part.pitch, count, end - begin);
  }
}

}  // namespace lamina::cpu
#endif
