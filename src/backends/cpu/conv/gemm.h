#pragma once

#include <cstring>

#include "backends/cpu/conv/packed_weights.h"

namespace lamina::cpu {

// A row pitch with which the rows of a tile fall into different cache sets.
inline int64_t padded_pitch(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

// The tiles of a product, and the plain ones that stand in for them, by their width in strips.
struct TileSets {
  explicit TileSets(Product product);

  std::array<const TileSet*, kMaxTileVectors + 1> usual{};
  std::array<const TileSet*, kMaxTileVectors + 1> plain{};
};

// The GEMM driver: multiplies one block of rows by packed weights, a slab at a time, while fetching
// the weights and activations that come next.
class Gemm {
 public:
  // What is in this core's cache already, and so needs no fetching.
  struct Cached {
    bool weights;
    bool targets;
  };

  Gemm(const PackedWeights& weights, const TileSets& tiles, int64_t rows, Cached cached,
       Lookahead& lookahead);

  // The caller fills these in for the mixed product.
  RowFacts& facts() { return facts_; }
  Lookahead& lookahead() { return *tiles_.lookahead; }

  struct Operands {
    const float* rows;
    int64_t pitch;
    const PackedWeights::Slab& slab;
    Range panels;
    const float* after;  // the panel that comes after these
  };

  // Sends the product through the epilogue to the pixels from `pixel` on.
  void multiply(const Operands& operands, const Epilogue& epilogue, const Buffers& buffers,
                int64_t pixel);

  // Leaves the product, without the rows' scales, in a matrix with the pitch of the rows.
  // `products` is where its first strip would be.
  void multiply(const Operands& operands, float* products);

 private:
  // How the block is cut into tiles of one width: `taller` of height + 1, then the rest.
  struct Cut {
    int64_t depth = 0;  // for which this was worked out
    int64_t count;
    int64_t height;
    int64_t taller;
    Prefetch prefetch;
  };

  void begin(const Operands& operands);
  const Cut& cut_for(int64_t vectors);
  void multiply_panel(const Operands& operands, int64_t index);
  bool any_spiky(Range rows) const {
    return std::memchr(&facts_.spiky[rows.begin], 1, rows.size()) != nullptr;
  }

  const PackedWeights& weights_;
  const TileSets& sets_;
  int64_t rows_;
  Cached cached_;
  bool any_spiky_ = false;
  RowFacts facts_;
  Tiles tiles_{};
  std::array<Cut, kMaxTileVectors + 1> cuts_;
};

}  // namespace lamina::cpu
