#pragma once

#include "backends/cpu/context.h"
#include "backends/cpu/ops/arithmetic.h"

// The kernels that only training needs.
namespace lamina::cpu {

// Moments, Normalize, NormalizeSums and NormalizeGradient.
std::unique_ptr<HostKernel> make_normalization(const Task& task, Context& context);

std::unique_ptr<HostKernel> make_weight_gradient(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_depthwise_gradient(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_pool_gradient(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_dropout(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_scatter_add(const Task& task, Context& context);

// ActivationGradient, for the elementwise kernel. Both inputs are contiguous along a row.
Arithmetic activation_gradient();

}  // namespace lamina::cpu
