#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu {

// Runs a task whose operands are on the device through the reference ops, and waits for it.
// Nothing else may run meanwhile, since the bytes between an output's elements are written back.
void run_on_host(const Task& task, Queue& queue, std::span<const Address> inputs,
                 std::span<const Address> outputs);

}  // namespace lamina::gpu
