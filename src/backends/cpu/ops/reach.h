#pragma once

#include "core/math.h"
#include "graph/ops/spatial.h"

namespace lamina::cpu {

// The real cells that one window covers on one axis.
struct Reach {
  int64_t first;
  int64_t count;
  float weight;  // this axis's factor of an average
};

inline Reach reach_of(const Pool& op, int axis, int64_t index, int64_t size) {
  const Window& window = op.window;
  const int64_t start = index * window.strides[axis] - window.pad_begin[axis];
  const auto taps_before = [&](int64_t cell) {
    return std::min(steps_below(cell, start, window.dilations[axis]), window.kernel[axis]);
  };
  const int64_t count = taps_before(size) - taps_before(0);
  if (count == 0) return {0, 0, 0};
  const int64_t divisor = op.count_padding ? taps_before(size + window.pad_end[axis]) : count;
  return {start + taps_before(0) * window.dilations[axis], count, 1 / static_cast<float>(divisor)};
}

}  // namespace lamina::cpu
