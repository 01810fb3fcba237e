#pragma once

#include "backends/cpu/conv/epilogue.h"

namespace lamina::cpu {

// For a problem with one filter for each input channel.
std::unique_ptr<PackedKernel> make_depthwise(const ConvProblem& problem, ThreadPool& pool);

}  // namespace lamina::cpu
