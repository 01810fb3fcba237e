#pragma once

#include "backends/gpu/opencl/driver.h"

// The convolutions that only OpenCL has. Each adds itself if it can run the task.
namespace lamina::gpu::opencl {

// Our implicit GEMM without local memory, for processors and for GPUs that only emulate it.
void add_register_tiles(std::vector<Candidate>& candidates, const Convolution& convolution,
                        const Chip& chip, Device& device);

// CLBlast's GEMM, after im2col unless the convolution is pointwise.
void add_clblast(std::vector<Candidate>& candidates, const Convolution& convolution,
                 const Chip& chip, Device& device);

std::string clblast_version();

}  // namespace lamina::gpu::opencl
