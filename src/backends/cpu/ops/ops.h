#pragma once

#include "backends/cpu/context.h"

// The kernels of everything but convolutions. Each maker gives null for a task that it leaves to
// the reference kernel, such as arithmetic on integers.
namespace lamina::cpu {

std::unique_ptr<HostKernel> make_pool(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_lrn(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_resize(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_matmul(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_copy(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_pad(const Task& task, Context& context);
std::unique_ptr<HostKernel> make_gather(const Task& task, Context& context);

// Unary, Binary and Affine.
std::unique_ptr<HostKernel> make_elementwise(const Task& task, Context& context);

// TopK, NonMaxSuppression and DetectionOutput.
std::unique_ptr<HostKernel> make_selection(const Task& task, Context& context);

// RoiPool and RoiAlign.
std::unique_ptr<HostKernel> make_regions(const Task& task, Context& context);

// Reduce, Softmax and LayerNorm.
std::unique_ptr<HostKernel> make_reduction(const Task& task, Context& context);

}  // namespace lamina::cpu
