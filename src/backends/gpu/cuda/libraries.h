#pragma once

#include "backends/gpu/device.h"

// Convolutions by NVIDIA's libraries. Each adds its own best guesses, if it can run the task.
namespace lamina::gpu::cuda {

inline constexpr size_t kMaxLibraryScratch = size_t{1} << 30;

void add_cudnn(std::vector<Candidate>& candidates, const Convolution& convolution,
               Precision precision);
void add_cublas(std::vector<Candidate>& candidates, const Convolution& convolution,
                Precision precision);

// `count` dense float32 products of [rows, depth] by [filters, depth], as [rows, filters].
std::optional<Routine> batched_product(int64_t count, int64_t rows, int64_t filters, int64_t depth,
                                       int rank);

std::string cudnn_version();
std::string cublas_version();

// Both fuse a bias, a residual and a ReLU, and want a single type throughout.
bool suits_libraries(const Convolution& convolution);

}  // namespace lamina::gpu::cuda
