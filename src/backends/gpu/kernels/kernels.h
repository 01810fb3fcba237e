#pragma once

#include "backends/gpu/device.h"

// The kernels that every driver shares. `aligned` says that all operands are.
namespace lamina::gpu {

// Whether the task can run on a GPU. Arithmetic on integers or float64 cannot, nor can detection,
// or an op whose indices must be checked as it runs.
bool has_kernel(const Task& task);

// For an op that is one kernel. Takes any strides and any mix of float types.
Source generate(const Task& task, bool aligned);

// For any op but Dense, SplitConv and WeightGradient, which are tuned.
Routine assemble(const Task& task, bool aligned, Device& device);

// The ways to run a WeightGradient that every driver has. The first always builds.
std::vector<Candidate> shared_weight_gradients(const Convolution& convolution, Device& device);

Source generate_copy(const View& from, const View& to, bool aligned);

// Whether a copy would change nothing.
bool same_layout(const View& a, const View& b);

// Copies NCHW to the channels-last `to`, each of whose pixels holds a block of `block` pixels,
// and then zeros. The first block starts `margin` pixels before the picture. Neighbouring threads
// differ on the first of `order`.
Source generate_blocks(const View& from, const View& to, Pair block, Pair margin,
                       const std::vector<int>& order);

// The reverse for a margin of 0, from and to any strides.
Source generate_unblocks(const View& from, const View& to, Pair block);

// Fills `count` elements with values between -scale and scale.
Source generate_noise(DType dtype, int64_t count, float scale);

}  // namespace lamina::gpu
