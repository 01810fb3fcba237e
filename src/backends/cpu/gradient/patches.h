#pragma once

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/gradient/outer_product.h"

namespace lamina::cpu {

// What a window covers at each of its positions in a batch of channels-last pictures.
class Patches {
 public:
  // `grid` counts the positions in one picture. Cells outside the picture are zeros.
  Patches(const View& pictures, const Window& window, Pair grid);

  // Lets each row of the window be one run of all channels, if that is how they lie in memory, and
  // if it fills vectors better.
  void merge_taps();

  int64_t positions() const { return images_ * grid_[0] * grid_[1]; }
  int64_t run_taps() const { return run_taps_; }
  int64_t runs() const { return window_.taps() / run_taps_; }

  // Writes one row of strips for each position. Each run of taps starts a new strip.
  void gather(const OuterProduct& routines, const float* data, Range positions, Range channels,
              float* strips, int64_t strip_step) const;

  // Adds the memory that these positions cover, near enough.
  void look_ahead(const float* data, Range positions, Range channels, Lookahead& lookahead) const;

 private:
  int64_t images_;
  int64_t channels_;
  Pair size_;
  int64_t pitch_;
  Window window_;
  Pair grid_;
  int64_t run_taps_ = 1;
  int64_t lanes_ = vector_lanes();
};

}  // namespace lamina::cpu
