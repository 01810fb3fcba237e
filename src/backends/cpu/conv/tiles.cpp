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
    LAMINA_UNROLL for (int row = 0; row < Rows; ++row) rows_[row] = first + row * pitch;
  }

  HWY_INLINE const float& at(int row, int k) const { return rows_[row][k]; }
  HWY_INLINE void advance(int64_t count) {
    LAMINA_UNROLL for (int row = 0; row < Rows; ++row) {
      const float* next = rows_[row] + count;
      asm("" : "+r"(next));  // or the optimiser makes an offset for each entry, and spills them
      rows_[row] = next;
    }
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

template <int Rows, int Vectors>
struct Sums {
  using Row = std::array<Vec, Vectors>;
  std::array<Row, Rows> sums;

  static HWY_INLINE Row panel_row(const float* panel, int k) {
    Row row;
    LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) row[v] =
        load(panel + (k * Vectors + v) * kLanes);
    return row;
  }

  HWY_INLINE void add_single(const RowCursor<Rows>& a, const float* panel, int k) {
    const Row b = panel_row(panel, k);
    LAMINA_UNROLL for (int r = 0; r < Rows; ++r) {
      const Vec x = splat(a.at(r, k));
      LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(x, b[v], sums[r][v]);
    }
  }

  // The pair at `k`, and the single term at `single`.
  template <Product Kind>
  HWY_INLINE void add_mixed(const RowCursor<Rows>& a, const float* panel, int k, int single) {
    const Row b0 = panel_row(panel, k);
    const Row b1 = panel_row(panel, k + 1);
    if constexpr (kRegisters == 32) {
      const Row b2 = panel_row(panel, single);
      LAMINA_UNROLL for (int r = 0; r < Rows; ++r) {
        LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = add_triple<Kind>(sums[r][v], a.at(r, k), a.at(r, k + 1), a.at(r, single),
                                        b0[v], b1[v], b2[v]);
        }
      }
    } else {
      LAMINA_UNROLL for (int r = 0; r < Rows; ++r) {
        LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[r][v] =
              hn::MulAdd(splat(a.at(r, k)) + b1[v], splat(a.at(r, k + 1)) + b0[v], sums[r][v]);
        }
      }
      add_single(a, panel, single);
    }
  }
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

template <Product Kind, int Rows, int Vectors>
HWY_INLINE void accumulate(const Tiles& tiles, int64_t row, const char*& ahead,
                           Sums<Rows, Vectors>& block) {
  constexpr int64_t kWidth = Vectors * kLanes;
  LAMINA_UNROLL for (int r = 0; r < Rows; ++r) {
    LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
      block.sums[r][v] = Kind == Product::plain
                             ? zero()
                             : load(tiles.panel + v * kLanes) - splat(tiles.terms[row + r]);
    }
  }
  RowCursor<Rows> a(tiles.rows + row * tiles.pitch, tiles.pitch);
  const float* panel = tiles.panel + kPanelHeaderRows * kWidth;
  const float* const end = panel + tiles.depth * kWidth;
  for (; panel + kMixedPeriod * kWidth <= end; panel += kMixedPeriod * kWidth) {
    for (int64_t line = tiles.prefetch.lines; line > 0; --line, ahead += tiles.prefetch.step) {
      __builtin_prefetch(ahead, 0, 2);
    }
    if constexpr (Kind == Product::plain) {
      LAMINA_UNROLL for (int k = 0; k < kMixedPeriod; ++k) block.add_single(a, panel, k);
    } else {
      block.template add_mixed<Kind>(a, panel, 0, 4);
      block.template add_mixed<Kind>(a, panel, 2, 5);
    }
    a.advance(kMixedPeriod);
  }
  for (; panel < end; panel += kWidth, a.advance(1)) block.add_single(a, panel, 0);
}

template <Product Kind, int Rows, int Vectors>
HWY_FLATTEN void multiply_tiles(const Tiles& tiles) {
  const char* ahead = tiles.prefetch.next;
  for (int64_t row = tiles.range.begin; row < tiles.range.end; row += Rows) {
    const int64_t pixel = tiles.pixel + row;
    if (tiles.scales != nullptr) {
      for (int v = 0; v < Vectors; ++v) fetch_outputs(tiles.targets[v], pixel, Rows);
    }
    Sums<Rows, Vectors> block;
    accumulate<Kind>(tiles, row, ahead, block);
    LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Target& target = tiles.targets[v];
      const Vec scale = load(tiles.panel + (Vectors + v) * kLanes);
      if (tiles.scales != nullptr) {
        const float* scales = tiles.scales + row;
        finish<Rows>(target, Rows, pixel, 1, [&](int r, Vec bias) HWY_ATTR {
          return hn::MulAdd(block.sums[r][v] * scale, splat(scales[r]), bias);
        });
        continue;
      }
      const int64_t pitch = target.pitch;
      float* out = target.out + pixel * pitch;
      const bool adds = target.addend != nullptr;
      LAMINA_UNROLL for (int r = 0; r < Rows; ++r, out += pitch) {
        store(hn::MulAdd(block.sums[r][v], scale, HWY_UNLIKELY(adds) ? load(out) : zero()), out);
      }
    }
  }
}

constexpr int max_rows(Product product, int vectors) {
  constexpr bool kHasMixed = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
  if (product == Product::mixed && !kHasMixed) return 0;
  if (product == Product::mixed_from_memory && HWY_TARGET != HWY_AVX3) return 0;
  const bool plain = product == Product::plain;
  if (kRegisters == 32) return std::array{10, 10, plain ? 8 : 6}[vectors - 1];
  return std::array{8, plain ? 6 : 4, 0}[vectors - 1];
}

template <Product Kind, int Vectors, int... Index>
constexpr TileSet make_set(std::integer_sequence<int, Index...>) {
  return {sizeof...(Index), {nullptr, &multiply_tiles<Kind, Index + 1, Vectors>...}};
}

template <Product Kind>
constexpr std::array<TileSet, kMaxTileVectors> make_sets() {
  return {make_set<Kind, 1>(std::make_integer_sequence<int, max_rows(Kind, 1)>()),
          make_set<Kind, 2>(std::make_integer_sequence<int, max_rows(Kind, 2)>()),
          make_set<Kind, 3>(std::make_integer_sequence<int, max_rows(Kind, 3)>())};
}

const TileSet* find_set(Product product, int64_t vectors) {
  static constexpr std::array kSets{make_sets<Product::plain>(), make_sets<Product::mixed>(),
                                    make_sets<Product::mixed_from_memory>()};
  return &kSets[static_cast<size_t>(product)][vectors - 1];
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_set);

const TileSet& tile_set(Product product, int64_t vectors) {
  return *HWY_DYNAMIC_DISPATCH(find_set)(product, vectors);
}

}  // namespace lamina::cpu
#endif
