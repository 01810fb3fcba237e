#pragma once

#include "backends/gpu/device.h"

// The kernels that every driver shares. `aligned` says that all operands are.
namespace lamina::gpu {

// Whether `generate` has a kernel. Arithmetic on integers or float64 has none, nor has a Gather
// whose indices must be checked as it runs.
bool has_kernel(const Task& task);

// Takes any strides and any mix of float types. Dense and SplitConv must come as Conv.
Source generate(const Task& task, bool aligned);

// Copies NCHW to the channels-last `to`, each of whose pixels holds a block of `block` pixels,
// and then zeros. The first block starts `margin` pixels before the picture.
Source generate_blocks(const View& from, const View& to, Pair block, Pair margin);

// Fills `count` elements with values between -scale and scale.
Source generate_noise(DType dtype, int64_t count, float scale);

}  // namespace lamina::gpu
