#pragma once

#include <array>

#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/conv/product.h"
#include "backends/cpu/conv/target.h"

namespace lamina::cpu {

inline constexpr int64_t kMixedPeriod = 6;  // two pairs, then two single terms
inline constexpr int kMaxTileRows = 10;
inline constexpr int kMaxPickingRows = 8;
inline constexpr int kMaxTileVectors = 3;
inline constexpr int64_t kMaxSlabDepth = 768;  // in words

// All bits are set at the first entry of each pair. The pattern repeats every three vectors.
alignas(64) inline constexpr std::array<int32_t, 3 * kMaxLanes> kPairStarts = [] {
  std::array<int32_t, 3 * kMaxLanes> mask{};
  for (size_t k = 0; k < mask.size(); k += kMixedPeriod) mask[k] = mask[k + 2] = -1;
  return mask;
}();

// A panel is up to kMaxTileVectors strips of a weight matrix, stored row by row, after one row of
// negated column terms and one of column scales.
inline constexpr int64_t kPanelHeaderRows = 2;

// Weights to fetch while computing: `lines` addresses, `step` bytes apart, in every period.
struct Prefetch {
  const char* next = nullptr;  // moves on as the tiles run
  int64_t step = 0;
  int64_t lines = 0;

  static constexpr int kLeastLines = 3;  // these cost less than a branch would
};

// Some rows times one panel, in tiles of equal height that are each summed in registers.
struct Tiles {
  const float* rows;
  int64_t pitch;
  int64_t depth;
  const float* panel;
  // For tiles that pick: the row of the panel that each entry meets, times the bytes of a vector.
  const int32_t* picks;
  const float* terms;
  const float* scales;
  const Target* targets;  // one for each strip; if null, the sums go to `products`
  int64_t pixel;
  bool cold_targets;  // that no lookahead has fetched
  // Has the rows' pitch, and takes whole vectors. Only narrow products apply the rows' scales.
  float* products;
  bool adds;  // to what is in `products`
  Range range;
  Prefetch prefetch;
  Lookahead* lookahead;
};

// The tiles of one product that are `vectors` wide.
struct TileSet {
  int max_rows = 0;  // 0 if the instruction set has too few registers
  std::array<void (*)(Tiles&), kMaxTileRows + 1> by_rows{};
  double rate = 1;  // entries in the time of one float32 multiply-add, without the identity's gain
  void (*whole_block)(Tiles&) = nullptr;  // takes the place of `by_rows`, for any number of rows
  int64_t word_multiple = 1;              // of the depth; the weights are padded with zeros
  int32_t row_offset = 0;                 // which int8 tiles subtract from each entry of a row
};

const TileSet& tile_set(Product product, int64_t vectors, bool picking = false);

// The parts of tile_set. The second is for a CPU with matrix units, and gives null for other
// products.
const TileSet& narrow_tile_set(Product product, int64_t vectors);
const TileSet* matrix_tile_set(Product product, int64_t vectors);

}  // namespace lamina::cpu
