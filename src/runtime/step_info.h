#pragma once

#include "passes/layout/program.h"
#include "runtime/plan.h"

namespace lamina {

// All but the step's kernel, its memory and its place in the dataflow.
StepInfo describe_step(const ProgramStep& step, const std::vector<SourceLayer>& layers);

// A buffer counts from the first step that writes it to the last that reads it. The caller's inputs
// never count, and its outputs count to the end.
void count_memory(const Program& program, std::vector<StepInfo>& steps);

// What a remote device adds to a run: the copies to it and from it, and its idle time.
std::vector<StepInfo> describe_overheads(const Schedule& schedule);

}  // namespace lamina
