#pragma once

#include "backends/cpu/conv/choice.h"
#include "backends/cpu/gradient/patches.h"

namespace lamina::cpu {

// A WeightGradient as its kernels see it.
struct GradientProblem {
  explicit GradientProblem(const Task& task);

  // A position is a pixel of dy, or a tile of them.
  Pair grid(Pair tile) const {
    return {ceil_div(dy.shape[2], tile[0]), ceil_div(dy.shape[3], tile[1])};
  }
  Pair points(Pair tile) const {
    return {tile[0] + window.kernel[0] - 1, tile[1] + window.kernel[1] - 1};
  }

  View x;
  View dy;
  Window window;
  int64_t groups;
  int64_t channels;  // of a group, as are the filters
  int64_t filters;
  Patches patches;  // of x, for the direct algorithm
};

// One way to compute it.
struct GradientChoice {
  Pair tile{1, 1};  // pixels of dy in one Winograd tile; 1x1 is the direct algorithm
  Product product = Product::plain;
  int64_t slab = 1;  // the most positions that are packed at a time
  // The jobs of each group are a grid. Parts of the positions each have their own sums.
  int64_t position_parts = 1;
  int64_t filter_parts = 1;
  int64_t channel_parts = 1;

  bool is_winograd() const { return tile != Pair{1, 1}; }
};

// The tiles that fit the problem and are accurate enough. The first is 1x1.
std::vector<Pair> gradient_tiles(const GradientProblem& problem);

GradientChoice choose_gradient(const GradientProblem& problem, const Machine& machine,
                               bool direct_only);

std::unique_ptr<HostKernel> make_weight_gradient(const GradientProblem& problem,
                                                 const GradientChoice& choice, ThreadPool& pool);

}  // namespace lamina::cpu
