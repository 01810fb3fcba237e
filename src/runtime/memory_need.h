#pragma once

#include "runtime/plan.h"

namespace lamina {

// Throws, with the amounts, unless there is memory to load the plan and run it once.
// `more_bytes` are those that the caller has yet to allocate, such as inputs.
void check_memory(const Plan& plan, size_t more_bytes = 0);

size_t total_bytes(const std::vector<TensorInfo>& tensors);

}  // namespace lamina
