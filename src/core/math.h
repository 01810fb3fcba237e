#pragma once

#include <cstdint>

namespace lamina {

// Both take a non-negative value and a positive step.
constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

// How many of start, start + step, start + 2 step and so on are below `limit`.
constexpr int64_t steps_below(int64_t limit, int64_t start, int64_t step) {
  return limit > start ? ceil_div(limit - start, step) : 0;
}

}  // namespace lamina
