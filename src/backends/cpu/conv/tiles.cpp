#include "backends/cpu/conv/tiles.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// A pointer into each row of a tile.
template <int Rows>
class RowCursor {
 public:
  HWY_INLINE RowCursor(const float* first, int64_t pitch) {
    unroll<Rows>([&](int row) LAMINA_INLINE { rows_[row] = first + row * pitch; });
  }

  HWY_INLINE const float& at(int row, int k) const { return rows_[row][k]; }
  HWY_INLINE void advance(int64_t count) {
    unroll<Rows>([&](int row) LAMINA_INLINE {
      const float* next = rows_[row] + count;
      asm("" : "+r"(next));  // or the optimiser makes an offset for each entry, and spills them
      rows_[row] = next;
    });
  }

 private:
  std::array<const float*, Rows> rows_;
};

// sum += (a0 + b1)(a1 + b0) + a2 b2. Assembly holds the order that needs the fewest registers.
template <Product Kind>
HWY_INLINE Vec add_triple(Vec sum, const float& a0, const float& a1, const float& a2, Vec b0,
                          Vec b1, Vec b2) {
#if HWY_TARGET == HWY_AVX3
  __m512 total = sum.raw;
  __m512 left;
  __m512 right;
  if constexpr (Kind == Product::mixed_from_memory) {
    asm("vaddps %3%{1to16%}, %6, %1\n vaddps %4%{1to16%}, %7, %2\n"
        "vfmadd231ps %5%{1to16%}, %8, %0\n vfmadd231ps %1, %2, %0"
        : "+v"(total), "=&v"(left), "=&v"(right)
        : "m"(a0), "m"(a1), "m"(a2), "v"(b1.raw), "v"(b0.raw), "v"(b2.raw));
  } else {
    asm("vaddps %3, %6, %1\n vaddps %4, %7, %2\n vfmadd231ps %5, %8, %0\n vfmadd231ps %1, %2, %0"
        : "+v"(total), "=&v"(left), "=&v"(right)
        : "v"(splat(a0).raw), "v"(splat(a1).raw), "v"(splat(a2).raw), "v"(b1.raw), "v"(b0.raw),
          "v"(b2.raw));
  }
  return {total};
#else
  return hn::MulAdd(splat(a0) + b1, splat(a1) + b0, hn::MulAdd(splat(a2), b2, sum));
#endif
}

// The rows of a panel's weights, in order or as a list picks them.
template <int Vectors, bool Picks>
class PanelCursor {
 public:
  static constexpr int64_t kWidth = Vectors * kLanes;

  HWY_INLINE explicit PanelCursor(const Tiles& tiles)
      : row_(tiles.panel + kPanelHeaderRows * kWidth),
        end_(row_ + tiles.depth * kWidth),
        pick_(tiles.picks),
        last_pick_(Picks ? pick_ + tiles.depth : nullptr) {}

  HWY_INLINE const float* at(int k) const {
    if constexpr (!Picks) return row_ + k * kWidth;
    return reinterpret_cast<const float*>(reinterpret_cast<const char*>(row_) +
                                          int64_t{pick_[k]} * Vectors);
  }
  HWY_INLINE bool has(int64_t count) const {
    return Picks ? pick_ != last_pick_ : row_ + count * kWidth <= end_;
  }
  HWY_INLINE void advance(int64_t count) {
    if constexpr (Picks) {
      pick_ += count;
    } else {
      row_ += count * kWidth;
    }
  }

 private:
  const float* row_;
  const float* end_;
  const int32_t* pick_;
  const int32_t* last_pick_;
};

// The sums of one tile, which live in registers.
template <Product Kind, int Rows, int Vectors, bool Picks>
class Tile {
 public:
  HWY_INLINE Tile(Tiles& tiles, int64_t row) : tiles_(tiles), row_(row) {
    unroll<Vectors>([&](int v) LAMINA_INLINE { column_terms_[v] = zero(); });
    const Row terms = Picks ? column_terms_ : load_row(tiles.panel);
    each([&](int r, int v, Vec& sum) LAMINA_INLINE {
      sum = Kind == Product::plain ? zero() : terms[v] - splat(tiles.terms[row + r]);
    });
  }

  HWY_INLINE void accumulate() {
    RowCursor<Rows> a(tiles_.rows + row_ * tiles_.pitch, tiles_.pitch);
    Panel b(tiles_);
    Lookahead::Walk& walk = tiles_.lookahead->walk();
    const char* activations = walk.next;
    const char* weights = tiles_.prefetch.next;
    for (; b.has(kMixedPeriod); a.advance(kMixedPeriod), b.advance(kMixedPeriod)) {
      fetch(activations);
      fetch(activations + kCacheLine);
      activations += walk.step;
      weights = fetch_weights(weights);
      if constexpr (Kind == Product::plain) {
        unroll<kMixedPeriod>([&](int k) LAMINA_INLINE { add_single(a, b, k); });
      } else {
        add_mixed(a, b, 0, 4);
        add_mixed(a, b, 2, 5);
      }
    }
    walk.next = activations;
    tiles_.prefetch.next = weights;
    if constexpr (!Picks) {
      for (; b.has(1); a.advance(1), b.advance(1)) add_single(a, b, 0);
    } else if constexpr (Kind != Product::plain) {
      each([&](int, int v, Vec& sum) LAMINA_INLINE { sum -= column_terms_[v]; });
    }
  }

  HWY_INLINE void send_to_targets() {
    const Row column_scales = load_row(tiles_.panel + Panel::kWidth);
    const float* row_scales = tiles_.scales + row_;
    unroll<Vectors>([&](int v) LAMINA_INLINE {
      finish<Rows>(tiles_.targets[v], Rows, tiles_.pixel + row_, 1,
                   [&](int r, Vec bias) LAMINA_INLINE {
                     return hn::MulAdd(sums_[r][v] * column_scales[v], splat(row_scales[r]), bias);
                   });
    });
  }

  template <bool Adds>
  HWY_INLINE void write_products() {
    const Row column_scales = load_row(tiles_.panel + Panel::kWidth);
    const int64_t pitch = tiles_.pitch;
    float* const first = tiles_.products + row_ * pitch;
    each([&](int r, int v, Vec& sum) LAMINA_INLINE {
      float* to = first + r * pitch + v * kLanes;
      store(Adds ? hn::MulAdd(sum, column_scales[v], load(to)) : sum * column_scales[v], to);
    });
  }

 private:
  using Row = std::array<Vec, Vectors>;
  using Panel = PanelCursor<Vectors, Picks>;

  static HWY_INLINE void fetch(const char* address) { __builtin_prefetch(address, 0, 2); }

  HWY_INLINE const char* fetch_weights(const char* next) const {
    const int64_t step = tiles_.prefetch.step;
    unroll<Prefetch::kLeastLines>([&](int line) LAMINA_INLINE { fetch(next + line * step); });
    next += Prefetch::kLeastLines * step;
    if (HWY_UNLIKELY(tiles_.prefetch.lines > Prefetch::kLeastLines)) {
      for (int64_t line = tiles_.prefetch.lines; line > Prefetch::kLeastLines; --line, next += step)
        fetch(next);
    }
    return next;
  }

  static HWY_INLINE Row load_row(const float* data) {
    Row row{};
    unroll<Vectors>([&](int v) LAMINA_INLINE { row[v] = load(data + v * kLanes); });
    return row;
  }

  template <class Body>
  HWY_INLINE void each(const Body& body) {
    unroll<Rows * Vectors>([&](int i) LAMINA_INLINE {
      body(i / Vectors, i % Vectors, sums_[i / Vectors][i % Vectors]);
    });
  }

  HWY_INLINE void add_single(const RowCursor<Rows>& a, const Panel& panel, int k) {
    const Row b = load_row(panel.at(k));
    each([&](int r, int v, Vec& sum)
             LAMINA_INLINE { sum = hn::MulAdd(splat(a.at(r, k)), b[v], sum); });
  }

  // The pair at `k`, and the single term at `single`.
  HWY_INLINE void add_mixed(const RowCursor<Rows>& a, const Panel& panel, int k, int single) {
    const Row b0 = load_row(panel.at(k));
    const Row b1 = load_row(panel.at(k + 1));
    if constexpr (Picks) {
      unroll<Vectors>([&](int v) LAMINA_INLINE {
        column_terms_[v] = hn::MulAdd(b0[v], b1[v], column_terms_[v]);
      });
    }
    if constexpr (kRegisters == 32) {
      const Row b2 = load_row(panel.at(single));
      each([&](int r, int v, Vec& sum) LAMINA_INLINE {
        sum =
            add_triple<Kind>(sum, a.at(r, k), a.at(r, k + 1), a.at(r, single), b0[v], b1[v], b2[v]);
      });
    } else {
      each([&](int r, int v, Vec& sum) LAMINA_INLINE {
        sum = hn::MulAdd(splat(a.at(r, k)) + b1[v], splat(a.at(r, k + 1)) + b0[v], sum);
      });
      add_single(a, panel, single);
    }
  }

  Tiles& tiles_;
  int64_t row_;
  std::array<Row, Rows> sums_{};
  Row column_terms_{};  // picked rows pair up anew, so the panel's own terms do not serve
};

HWY_INLINE void fetch_outputs(const Target& target, int64_t pixel, int rows) {
  LAMINA_UNROLL for (int r = 0; r < rows; ++r) {
    __builtin_prefetch(target.out + (pixel + r) * target.pitch, 1);
  }
  if (target.addend == nullptr || target.addend == target.out) return;
  LAMINA_UNROLL for (int r = 0; r < rows; ++r) {
    __builtin_prefetch(target.addend + (pixel + r) * target.addend_pitch);
  }
}

template <Product Kind, int Rows, int Vectors, bool Picks>
void multiply_tiles(Tiles& tiles) {
  for (int64_t row = tiles.range.begin; row < tiles.range.end; row += Rows) {
    if (tiles.cold_targets) {
      for (int v = 0; v < Vectors; ++v) fetch_outputs(tiles.targets[v], tiles.pixel + row, Rows);
    }
    Tile<Kind, Rows, Vectors, Picks> tile(tiles, row);
    tile.accumulate();
    if (Picks || tiles.targets != nullptr) {
      tile.send_to_targets();
    } else if (tiles.adds) {
      tile.template write_products<true>();
    } else {
      tile.template write_products<false>();
    }
  }
}

constexpr int max_rows(Product product, int vectors, bool picking) {
  constexpr bool kHasMixed = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
  if (product == Product::mixed && !kHasMixed) return 0;
  if (product == Product::mixed_from_memory && HWY_TARGET != HWY_AVX3) return 0;
  const bool plain = product == Product::plain;
  if (picking)
    return HWY_TARGET != HWY_AVX3 ? 0 : vectors == 3 ? kMaxPickingRows / 2 : kMaxPickingRows;
  if (kRegisters == 32) return std::array{10, 10, plain ? 8 : 6}[vectors - 1];
  return std::array{8, plain ? 6 : 4, 0}[vectors - 1];
}

template <Product Kind, int Vectors, bool Picks>
constexpr TileSet make_set() {
  return []<int... Index>(std::integer_sequence<int, Index...>) {
    return TileSet{sizeof...(Index),
                   {nullptr, &multiply_tiles<Kind, Index + 1, Vectors, Picks>...}};
  }(std::make_integer_sequence<int, max_rows(Kind, Vectors, Picks)>());
}

template <Product Kind>
constexpr std::array<TileSet, size_t{2} * kMaxTileVectors> make_sets() {
  return {make_set<Kind, 1, false>(), make_set<Kind, 2, false>(), make_set<Kind, 3, false>(),
          make_set<Kind, 1, true>(),  make_set<Kind, 2, true>(),  make_set<Kind, 3, true>()};
}

const TileSet* find_set(Product product, int64_t vectors, bool picking) {
  static constexpr std::array kSets{make_sets<Product::plain>(), make_sets<Product::mixed>(),
                                    make_sets<Product::mixed_from_memory>()};
  return &kSets[static_cast<size_t>(product)][vectors - 1 + (picking ? kMaxTileVectors : 0)];
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_set);

const TileSet& tile_set(Product product, int64_t vectors, bool picking) {
  return *HWY_DYNAMIC_DISPATCH(find_set)(product, vectors, picking);
}

}  // namespace lamina::cpu
#endif
