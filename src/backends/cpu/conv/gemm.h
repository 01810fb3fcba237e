#pragma once

#include <cstring>

#include "backends/cpu/conv/packed_weights.h"
#include "backends/cpu/conv/zeros.h"

namespace lamina::cpu {

// A row pitch with which the rows of a tile fall into different cache sets.
inline int64_t padded_pitch(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

// The tiles of a product, and the plain ones that stand in for them.
class TileSets {
 public:
  explicit TileSets(Product product);

  const TileSet& find(int64_t vectors, bool plain, bool picking) const {
    return *sets_[vectors - 1][plain ? 1 : 0][picking ? 1 : 0];
  }

 private:
  std::array<std::array<std::array<const TileSet*, 2>, 2>, kMaxTileVectors> sets_{};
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

  // The multiply-adds of vectors that bands have left out so far.
  int64_t skipped() const { return skipped_; }

  struct Operands {
    const float* rows;
    int64_t pitch;
    const PackedWeights::Slab& slab;
    Range panels;
    const float* after;           // the panel that comes after these
    std::span<const Band> bands;  // all of the rows, or none if no entry was left out
  };

  // Sends the product through the epilogue to the pixels from `pixel` on.
  void multiply(const Operands& operands, const Epilogue& epilogue, const Buffers& buffers,
                int64_t pixel);

  // Leaves the product in a matrix with the pitch of the rows, as Tiles describes it.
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
  Prefetch spread(int64_t bytes, int64_t periods) const;
  const Cut& cut_for(int64_t vectors, int64_t bytes);
  const TileSet& set_for(const PackedWeights::Panel& panel, bool picking) const;
  void multiply_whole(const PackedWeights::Panel& panel, const Cut& cut);
  void multiply_bands(const PackedWeights::Panel& panel, std::span<const Band> bands);
  void multiply_panel(const Operands& operands, int64_t index);
  bool any_spiky(Range rows) const {
    return std::memchr(&facts_.spiky[rows.begin], 1, rows.size()) != nullptr;
  }

  const PackedWeights& weights_;
  const TileSets& sets_;
  int64_t rows_;
  Cached cached_;
  bool any_spiky_ = false;
  int64_t band_periods_ = 0;
  int64_t skipped_ = 0;
  RowFacts facts_;
  Tiles tiles_{};
  std::array<Cut, kMaxTileVectors + 1> cuts_;
};

}  // namespace lamina::cpu
