#pragma once

#include <cstdint>

namespace lamina {

// Both take a non-negative value and a positive step.
constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

}  // namespace lamina
