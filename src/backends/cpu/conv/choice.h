#pragma once

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/tiles.h"

namespace lamina::cpu {

// The most by which Winograd's algorithm may multiply the rounding error of a direct sum.
inline constexpr double kMaxAmplification = 48;

// One way to run a convolution.
struct ConvChoice {
  Pair tile{1, 1};      // outputs of one Winograd tile; 1x1 is the direct algorithm
  bool phases = false;  // first splits the input of a strided convolution into its phases
  Product product = Product::plain;
  // The jobs are a grid: blocks of pixels or tiles, times ranges of filters.
  int64_t row_blocks = 1;
  int64_t column_parts = 1;
  int team = 0;       // the threads that it has, if it runs beside others
  double cycles = 0;  // expected

  bool is_winograd() const { return tile != Pair{1, 1}; }
};

// What the planner knows of the CPU. All of it is discrete, so the noise of a measurement does not
// change a choice.
struct Machine {
  int64_t lanes;
  int64_t l2_bytes;
  int threads;
  Product best_product;  // in float32
  std::vector<Product> narrow_products;
};

// Every algorithm that fits the problem and is accurate enough, each as a single job.
std::vector<ConvChoice> candidates(const ConvProblem& problem, Product best_product,
                                   const std::vector<Product>& narrow_products = {});

// The candidate and grid that the cost model expects to be fastest.
ConvChoice choose(const ConvProblem& problem, const Machine& machine, bool direct_only);

}  // namespace lamina::cpu
