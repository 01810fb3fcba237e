#pragma once

#include "backends/gpu/device.h"

// Convolutions by NVIDIA's libraries. Each adds its own best guesses, if it can run the task.
namespace lamina::gpu::cuda {

void add_cudnn(std::vector<Candidate>& candidates, const Convolution& convolution,
               Precision precision);
void add_cublas(std::vector<Candidate>& candidates, const Convolution& convolution,
                Precision precision);

// add_cublas takes a WeightGradient too, but cuDNN needs a kernel of ours after its own.
void add_cudnn_gradient(std::vector<Candidate>& candidates, const Convolution& convolution,
                        Precision precision, Device& device);

// For a float32 pointwise convolution with groups and no bias.
std::vector<Candidate> cublas_products(const Convolution& convolution);

std::string cudnn_version();
std::string cublas_version();

// Both fuse a bias, a residual and a ReLU, and want activations of a single type.
bool suits_libraries(const Convolution& convolution);

}  // namespace lamina::gpu::cuda
