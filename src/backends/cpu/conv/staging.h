#pragma once

#include "backends/cpu/conv/choice.h"

// Staging copies the input, padded and channels-last, before the convolution. A planar input needs
// it. It can also split the input into its phases: each block of stride x stride pixels becomes one
// pixel with that many times the channels, which turns a strided convolution into one of stride 1
// with a smaller window, fit for Winograd's algorithm.
namespace lamina::cpu {

inline bool needs_staging(const ConvProblem& problem, const ConvChoice& choice) {
  return choice.phases || problem.is_planar();
}

// The convolution that gives the same outputs from the staged input.
ConvProblem staged_problem(const ConvProblem& problem, bool phases);

// `inner` runs staged_problem(problem, phases).
std::unique_ptr<PackedKernel> make_staged(const ConvProblem& problem, bool phases, ThreadPool& pool,
                                          std::unique_ptr<PackedKernel> inner);

}  // namespace lamina::cpu
