#pragma once

#include "backends/cpu/conv/tiles.h"

namespace lamina::cpu {

// One way to run a convolution.
struct ConvChoice {
  Pair tile{1, 1};      // outputs of one Winograd tile; 1x1 is the direct algorithm
  bool phases = false;  // first splits a strided convolution into the phases of its input
  Product product = Product::plain;
  int64_t row_blocks = 1;    // the jobs are these blocks of pixels or tiles,
  int64_t column_parts = 1;  // times these ranges of filters
  double cycles = 0;         // as the cost model expects

  bool is_winograd() const { return tile != Pair{1, 1}; }
};

// What the cost model knows of the CPU. All of it is discrete, so the noise of a measurement does
// not change a choice.
struct Machine {
  int64_t lanes;
  int64_t l2_bytes;
  int threads;
  Product best_product;
};

// Every algorithm that is accurate enough for the problem, each with its best split, fastest first.
std::vector<ConvChoice> rank_choices(const ConvProblem& problem, const Machine& machine,
                                     bool direct_only);

}  // namespace lamina::cpu
