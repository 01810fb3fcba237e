// The narrow products on Intel's matrix units (AMX). A panel's rows of words are already the layout
// that they take.

#include "backends/cpu/conv/tiles.h"
#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/matrix_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

constexpr int64_t kSide = 16;  // the rows of a register, and the words in each
constexpr int64_t kRowBytes = kSide * sizeof(float);

// Registers 0 to 3 hold the sums, 4 and 5 two bands of rows, and 6 and 7 two strips of weights.
void configure(int64_t band_rows) {
  struct alignas(64) {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> bytes{};
    std::array<uint8_t, 16> rows{};
  } config;
  std::fill_n(config.bytes.begin(), 8, kRowBytes);
  std::fill_n(config.rows.begin(), 6, band_rows);
  config.rows[6] = config.rows[7] = kSide;
  asm volatile("ldtilecfg %0" : : "m"(config));
}

template <int Register>
HWY_INLINE void load_register(const float* data, int64_t pitch) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(data), "r"(pitch), "i"(Register) : "memory");
}

template <Product Kind, int Band, int Strip>
HWY_INLINE void add_products() {
  constexpr int kSums = 2 * Band + Strip;
  if constexpr (Kind == Product::int8) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(kSums), "i"(4 + Band), "i"(6 + Strip));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(kSums), "i"(4 + Band), "i"(6 + Strip));
  }
}

// Two bands of rows. The last one of a block overlaps the one before, so that all are equally tall.
struct Bands {
  std::array<int64_t, 2> first;
  std::array<Range, 2> fresh;                             // the rows that no earlier band had
  alignas(64) std::array<float, 5 * kSide * kSide> sums;  // with room to read past the last
};

template <Product Kind, int Vectors>
HWY_INLINE void sum_bands(Tiles& tiles, Bands& bands) {
  constexpr int64_t kWidth = Vectors * kSide;
  unroll<4>([](auto index) LAMINA_INLINE {
    asm volatile("tilezero %%tmm%c0" : : "i"(index.value));
  });
  const float* weights = tiles.panel + kPanelHeaderRows * kWidth;
  const float* top = tiles.rows + bands.first[0] * tiles.pitch;
  const float* bottom = tiles.rows + bands.first[1] * tiles.pitch;
  for (int64_t k = 0; k < tiles.depth; k += kSide, weights += kSide * kWidth) {
    load_register<4>(top + k, tiles.pitch);
    load_register<6>(weights, kWidth);
    add_products<Kind, 0, 0>();
    load_register<5>(bottom + k, tiles.pitch);
    add_products<Kind, 1, 0>();
    if constexpr (Vectors == 2) {
      load_register<7>(weights + kSide, kWidth);
      add_products<Kind, 0, 1>();
      add_products<Kind, 1, 1>();
    }
    tiles.lookahead->fetch(2);
    Prefetch& prefetch = tiles.prefetch;
    for (int64_t line = 0; line < prefetch.lines; ++line, prefetch.next += prefetch.step) {
      __builtin_prefetch(prefetch.next, 0, 2);
    }
  }
  unroll<4>([&](auto index) LAMINA_INLINE {
    float* to = &bands.sums[index * kSide * kSide];
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(kRowBytes), "i"(index.value)
                 : "memory");
  });
}

template <Product Kind, bool Quantized>
HWY_INLINE void send_band(const Tiles& tiles, const float* sums, Range rows, int64_t strip,
                          int64_t width) {
  constexpr int kAtOnce = 8;
  const Ints terms = as_ints(load(tiles.panel + strip * kSide));
  const Vec column_scales = load(tiles.panel + width + strip * kSide);
  for (int64_t row = rows.begin; row < rows.end; row += kAtOnce, sums += kAtOnce * kSide) {
    const int64_t count = std::min<int64_t>(kAtOnce, rows.end - row);
    finish_as<Quantized, kAtOnce>(tiles.targets[strip], count, tiles.pixel + row, 1,
                                  [&](int r, Vec bias) LAMINA_INLINE {
                                    Vec sum = load(sums + r * kSide);
                                    if (Kind == Product::bf16) return sum + bias;
                                    sum = hn::ConvertTo(kFloats, as_ints(sum) + terms);
                                    if (!Quantized && r < count)
                                      sum *= splat(tiles.scales[row + r]);
                                    return hn::MulAdd(sum, column_scales, bias);
                                  });
  }
}

template <Product Kind, int Vectors>
void multiply_block(Tiles& tiles) {
  const int64_t rows = tiles.range.end;
  const int64_t height = ceil_div(rows, 2 * ceil_div(rows, 2 * kSide));
  configure(height);
  Bands bands;
  for (int64_t row = 0; row < rows; row += 2 * height) {
    for (const int band : {0, 1}) {
      const int64_t begin = std::min(row + band * height, rows);
      bands.first[band] = std::min(begin, rows - height);
      bands.fresh[band] = {begin, bands.first[band] + height};
    }
    sum_bands<Kind, Vectors>(tiles, bands);
    for (int index = 0; index < 2 * Vectors; ++index) {
      const int band = index / Vectors;
      const int strip = index % Vectors;
      const Range fresh = bands.fresh[band];
      const float* sums =
          &bands.sums[((2 * band + strip) * kSide + fresh.begin - bands.first[band]) * kSide];
      if (Kind == Product::int8 && tiles.scales == nullptr) {
        send_band<Kind, true>(tiles, sums, fresh, strip, Vectors * kSide);
      } else {
        send_band<Kind, false>(tiles, sums, fresh, strip, Vectors * kSide);
      }
    }
  }
}

template <Product Kind>
const TileSet* sets_of(int64_t vectors) {
  constexpr double kRate = 4.0 * entries_in_word(Kind);  // half of the peak, as loads allow
  static constexpr std::array kSets{TileSet{.max_rows = 2 * kSide,
                                            .rate = kRate,
                                            .whole_block = multiply_block<Kind, 1>,
                                            .word_multiple = kSide},
                                    TileSet{.max_rows = 2 * kSide,
                                            .rate = kRate,
                                            .whole_block = multiply_block<Kind, 2>,
                                            .word_multiple = kSide},
                                    TileSet{}};
  return &kSets[vectors - 1];
}

#endif

const TileSet* find_matrix_set([[maybe_unused]] Product product, [[maybe_unused]] int64_t vectors) {
#if HWY_TARGET == HWY_AVX3
  if (product == Product::int8) return sets_of<Product::int8>(vectors);
  if (product == Product::bf16) return sets_of<Product::bf16>(vectors);
#endif
  return nullptr;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_matrix_set);

const TileSet* matrix_tile_set(Product product, int64_t vectors) {
  return HWY_DYNAMIC_DISPATCH(find_matrix_set)(product, vectors);
}

}  // namespace lamina::cpu
#endif
