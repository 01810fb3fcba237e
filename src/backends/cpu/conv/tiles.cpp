#include "backends/cpu/conv/tiles.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Addresses Rows rows from two bases, since a pointer for each would not fit the registers.
template <int Rows>
class RowCursor {
 public:
  HWY_INLINE RowCursor(const float* first, int64_t pitch)
      : bases_{first, first + kHalf * pitch}, pitch_(pitch) {}

  HWY_INLINE const float& at(int row, int k) const {
    return bases_[row / kHalf][(row % kHalf) * pitch_ + k];
  }
  HWY_INLINE void advance(int64_t count) {
    bases_[0] += count;
    bases_[1] += count;
    asm("" : "+r"(bases_[0]), "+r"(bases_[1]));  // keeps the optimiser from splitting them again
  }

 private:
  static constexpr int kHalf = (Rows + 1) / 2;
  std::array<const float*, 2> bases_;
  int64_t pitch_;
};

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
  HWY_INLINE void add_triple(const RowCursor<Rows>& a, const float* panel, int k, int single) {
    constexpr bool kInterleave = kRegisters == 32;  // else the single's weights do not fit
    const Row b0 = panel_row(panel, k);
    const Row b1 = panel_row(panel, k + 1);
    const Row b2 = panel_row(panel, single);
    LAMINA_UNROLL for (int r = 0; r < Rows; ++r) {
      LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
        Vec& sum = sums[r][v];
#if HWY_TARGET == HWY_AVX3
        Vec left;
        Vec right;
        if constexpr (Kind == Product::mixed_from_memory) {
          asm("vaddps %3%{1to16%}, %6, %1\n vaddps %4%{1to16%}, %7, %2\n"
              "vfmadd231ps %5%{1to16%}, %8, %0\n vfmadd231ps %1, %2, %0"
              : "+v"(sum.raw), "=&v"(left.raw), "=&v"(right.raw)
              : "m"(a.at(r, k)), "m"(a.at(r, k + 1)), "m"(a.at(r, single)), "v"(b1[v].raw),
                "v"(b0[v].raw), "v"(b2[v].raw));
          continue;
        }
#endif
        if constexpr (kInterleave) sum = hn::MulAdd(splat(a.at(r, single)), b2[v], sum);
        sum = hn::MulAdd(splat(a.at(r, k)) + b1[v], splat(a.at(r, k + 1)) + b0[v], sum);
#if HWY_ARCH_X86
        asm volatile("" : "+v"(sum.raw));  // holds this order, which needs the fewest registers
#endif
      }
    }
    if constexpr (!kInterleave) add_single(a, panel, single);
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
HWY_FLATTEN void multiply_tile(const Tile& tile) {
  constexpr int64_t kWidth = Vectors * kLanes;
  Sums<Rows, Vectors> block;
  LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
    if (tile.scales != nullptr) fetch_outputs(tile.targets[v], tile.pixel, Rows);
  }
  LAMINA_UNROLL for (int r = 0; r < Rows; ++r) {
    LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
      block.sums[r][v] =
          Kind == Product::plain ? zero() : load(tile.panel + v * kLanes) - splat(tile.terms[r]);
    }
  }

  RowCursor<Rows> a(tile.rows, tile.pitch);
  const float* panel = tile.panel + kPanelHeaderRows * kWidth;
  const float* const end = panel + tile.depth * kWidth;
  const char* ahead = tile.prefetch.next;
  for (; panel + kMixedPeriod * kWidth <= end; panel += kMixedPeriod * kWidth) {
    for (int64_t line = tile.prefetch.lines; line > 0; --line, ahead += tile.prefetch.step) {
      __builtin_prefetch(ahead, 0, 2);
    }
    if constexpr (Kind == Product::plain) {
      _Pragma("GCC unroll 2") for (int k = 0; k < kMixedPeriod; ++k) block.add_single(a, panel, k);
    } else {
      block.template add_triple<Kind>(a, panel, 0, 4);
      block.template add_triple<Kind>(a, panel, 2, 5);
    }
    a.advance(kMixedPeriod);
  }
  for (; panel < end; panel += kWidth, a.advance(1)) block.add_single(a, panel, 0);

  LAMINA_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Target& target = tile.targets[v];
    const Vec scale = load(tile.panel + kWidth + v * kLanes);
    if (const float* scales = tile.scales) {
      finish<Rows>(target, Rows, tile.pixel, 1, [&](int r, Vec bias) HWY_ATTR {
        return hn::MulAdd(block.sums[r][v] * scale, splat(scales[r]), bias);
      });
    } else {
      const int64_t pitch = target.pitch;
      float* out = target.out + tile.pixel * pitch;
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
  return {sizeof...(Index), {nullptr, &multiply_tile<Kind, Index + 1, Vectors>...}};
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
