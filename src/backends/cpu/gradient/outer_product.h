#pragma once

#include "backends/cpu/conv/tiles.h"

// The product that a weight gradient is: sums over pixels, of one operand's channels times the
// other's. Neither operand has the pixels innermost, as the rows of conv/tiles.h would need.
namespace lamina::cpu {

// Both operands are packed alike, in strips of one vector of channels. A strip has a panel's
// header, and then one vector for each pixel, with zeros up to a multiple of this.
inline constexpr int64_t kStripPeriod = kMixedPeriod / 2;

inline constexpr int64_t kBlockRows = 32;  // of the result, which share each load from afar
inline constexpr int64_t kBlockStrips = 2;

// sums[row][column] = the sum over the depth of left[row] right[column].
struct OuterBlock {
  const float* left;  // has room for kBlockRows
  const float* right;
  int64_t strip_step;
  int64_t depth;
  int64_t rows;     // up to kBlockRows
  int64_t columns;  // up to kBlockStrips vectors
  float* sums;
  int64_t row_step;
  int64_t vector_step;
  bool adds;  // to what is in `sums`
  bool cold;  // whether they are worth fetching first
  Lookahead* lookahead;
};

struct OuterProduct {
  // Copies `rows` runs of `count` floats into successive rows of successive strips. Only the floats
  // in `real` are read, and `from` is the first of those. The rest become zeros.
  void (*scatter)(const float* from, int64_t pitch, int64_t rows, Range real, int64_t count,
                  float* to, int64_t strip_step);
  // Readies strips whose rows are written: for the mixed product, it scales each channel by a power
  // of two to a largest magnitude between 1 and 2.
  void (*finish_strips)(float* strips, int64_t count, int64_t strip_step, int64_t depth);
  void (*multiply)(const OuterBlock& block);
  void (*add)(const float* from, float* to, int64_t count);  // in whole vectors
};

const OuterProduct& outer_product(Product product);

}  // namespace lamina::cpu
