#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu {

// Runs a schedule of loaded GpuKernels.
std::unique_ptr<Executor> make_executor(Device& device, const Schedule& schedule);

}  // namespace lamina::gpu
