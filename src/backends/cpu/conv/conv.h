#pragma once

#include "backends/cpu/conv/choice.h"

namespace lamina::cpu {

Machine machine_of(const Context& context);

// The kernel that the cost model expects to be fastest for a Conv, SplitConv, Dense or
// QuantizedConv. Null where ConvProblem::of gives nothing.
std::unique_ptr<HostKernel> make_conv(const Task& task, Context& context);

// As Backend::prepare_side_by_side, for convolutions that are too small to share out well alone.
std::vector<std::unique_ptr<Kernel>> make_convs_side_by_side(std::span<const Task* const> tasks,
                                                             Context& context);

std::unique_ptr<PackedKernel> make_conv(const ConvProblem& problem, const ConvChoice& choice,
                                        ThreadPool& pool);

}  // namespace lamina::cpu
