#pragma once

#include "backends/gpu/device.h"

// Convolutions by NVIDIA's libraries. Each adds its own best guesses, if it can run the task.
namespace lamina::gpu::cuda {

inline constexpr size_t kMaxLibraryScratch = size_t{1} << 30;

void add_cudnn(std::vector<Candidate>& candidates, const Convolution& convolution,
               Precision precision, bool direct_only);
void add_cublas(std::vector<Candidate>& candidates, const Convolution& convolution,
                Precision precision);

std::string cudnn_version();
std::string cublas_version();

// Both fuse a bias, a residual and a ReLU, and want a single type throughout.
bool suits_libraries(const Convolution& convolution);

}  // namespace lamina::gpu::cuda
