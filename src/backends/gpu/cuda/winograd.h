#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu::cuda {

// Adds the shared Winograd transforms around cuBLASLt's products, where they may pay. For float32.
void add_winograd(std::vector<Candidate>& candidates, const Convolution& convolution,
                  Device& device);

}  // namespace lamina::gpu::cuda
