#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu::cuda {

// Compute capabilities, as 90 for 9.0.
inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;

// Gives machine code for a kernel in the GPU layer's dialect, from the cache on disk if it is
// there. It needs no GPU.
std::string compile_to_binary(const Source& source, int capability);

std::string compiler_version();

}  // namespace lamina::gpu::cuda
