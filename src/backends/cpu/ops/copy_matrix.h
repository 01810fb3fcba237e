#pragma once

#include "backends/cpu/ops/tiling.h"

namespace lamina::cpu {

// Copies a matrix between any two layouts. The two must not share an element.
using CopyMatrix = void (*)(const void* from, Steps from_steps, void* to, Steps to_steps,
                            int64_t rows, int64_t columns);

CopyMatrix matrix_copier(DType dtype);

}  // namespace lamina::cpu
