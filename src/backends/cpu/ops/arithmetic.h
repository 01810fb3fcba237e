#pragma once

#include "backends/cpu/ops/tiling.h"
#include "graph/op.h"

namespace lamina::cpu {

// Rows of floats. An input is contiguous along a row or, except for Unary, repeats one value.
struct ArithmeticBlock {
  std::array<const float*, 3> inputs;
  std::array<Steps, 3> steps;
  float* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
};

using Arithmetic = void (*)(const ArithmeticBlock& block, const Activation& activation);

// Takes Unary, Affine, or a Binary that is no comparison.
Arithmetic choose_arithmetic(const Op& op);

}  // namespace lamina::cpu
