#pragma once

#include <array>

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/lookahead.h"

namespace lamina::cpu {

// How an inner product is summed.
//
// `mixed` uses the add pipes that some cores have beside their multiply-add pipes. Of every six
// terms it does two plainly, and four as two pairs, by Winograd's identity
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1.
// The last two products depend on one operand each, so their sums (the "terms") are made once for
// each row and column. The identity is accurate only on operands of like size: see balance.h.
enum class Product : uint8_t {
  plain,
  mixed,
  mixed_from_memory,  // the same with broadcasts as memory operands, which Zen 4 needs
};

inline constexpr int64_t kMixedPeriod = 6;  // two pairs, then two single terms
inline constexpr int kMaxTileRows = 10;
inline constexpr int kMaxPickingRows = 8;
inline constexpr int kMaxTileVectors = 3;
inline constexpr int64_t kMaxSlabDepth = 768;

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
  float* products;    // has the rows' pitch, and takes whole vectors without the rows' scales
  bool adds;          // to what is in `products`
  Range range;
  Prefetch prefetch;
  Lookahead* lookahead;
};

// The tiles of one product that are `vectors` wide.
struct TileSet {
  int max_rows = 0;  // 0 if the instruction set has too few registers
  std::array<void (*)(Tiles&), kMaxTileRows + 1> by_rows{};
};

const TileSet& tile_set(Product product, int64_t vectors, bool picking = false);

}  // namespace lamina::cpu
