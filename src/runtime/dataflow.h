#pragma once

#include "passes/layout/program.h"
#include "runtime/plan.h"

namespace lamina {

// Fills in each step's `sources` and `allocations`, in which the first step counts as `first`.
void add_dataflow(const Program& program, const Schedule& schedule, size_t first,
                  std::vector<StepInfo>& steps);

}  // namespace lamina
