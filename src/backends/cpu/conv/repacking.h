#pragma once

#include "backends/cpu/context.h"
#include "backends/cpu/conv/problem.h"

namespace lamina::cpu {

using MakeConv = std::function<std::unique_ptr<PackedKernel>(const ConvProblem&)>;

// A convolution whose weights or bias come with each run, as in training. It packs them into its
// scratch, and then runs the kernel that `make` gave. The weights may have any strides.
std::unique_ptr<HostKernel> make_repacking(const Task& task, ConvProblem problem,
                                           const MakeConv& make);

}  // namespace lamina::cpu
