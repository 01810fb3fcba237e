#include "backends/cpu/gradient/outer_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gradient/outer_product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/mixed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = kRegisters == 32 ? 8 : 4;
constexpr int64_t kHeader = kPanelHeaderRows * kLanes;

void scatter(const float* from, int64_t pitch, int64_t rows, Range real, int64_t count, float* to,
             int64_t strip_step) {
  for (int64_t row = 0; row < rows; ++row, from += pitch) {
    float* place = to + row * kLanes;
    for (int64_t first = 0; first < count; first += kLanes, place += strip_step) {
      if (HWY_LIKELY(first >= real.begin && first < real.end)) {
        store(load(from + (first - real.begin), real.end - first), place);
        continue;
      }
      store(zero(), place);
      for (int64_t i = std::max(first, real.begin); i < std::min(first + kLanes, real.end); ++i) {
        place[i - first] = from[i - real.begin];
      }
    }
  }
}

// Negating a row in both operands leaves the product as it is. Done to every second pair, it makes
// the terms of positive activations cancel, so that the sums stay small.
HWY_INLINE void balance(float* strip, int64_t depth) {
  float* const end = strip + kHeader + depth * kLanes;
  std::array peaks{zero(), zero(), zero()};
  for (const float* row = strip + kHeader; row < end; row += kStripPeriod * kLanes) {
    unroll<kStripPeriod>([&](int k)
                             LAMINA_INLINE { peaks[k] = raise(peaks[k], load(row + k * kLanes)); });
  }
  const Vec power = power_below(hn::Max(hn::Max(peaks[0], peaks[1]), peaks[2]));
  const Vec scale = inverse_power(power);
  Vec signed_scale = scale;
  Vec terms = zero();
  for (float* row = strip + kHeader; row < end; row += kStripPeriod * kLanes) {
    const Vec first = load(row) * scale;
    const Vec second = load(row + kLanes) * signed_scale;
    store(first, row);
    store(second, row + kLanes);
    store(load(row + 2 * kLanes) * scale, row + 2 * kLanes);
    terms -= first * second;
    signed_scale = hn::Neg(signed_scale);
  }
  store(terms, strip);
  store(power, strip + kLanes);
}

template <Product Kind>
void finish_strips(float* strips, int64_t count, int64_t strip_step, int64_t depth) {
  const int64_t padded = round_up(depth, kStripPeriod);
  for (; count > 0; --count, strips += strip_step) {
    for (int64_t k = depth; k < padded; ++k) store(zero(), strips + kHeader + k * kLanes);
    if constexpr (Kind != Product::plain) balance(strips, padded);
  }
}

// The sums of some rows of a block, which live in registers.
template <Product Kind, int Vectors>
class OuterTile {
 public:
  HWY_INLINE OuterTile(const OuterBlock& block, int64_t row)
      : block_(block),
        step_(block.strip_step),
        left_(block.left + row / kLanes * step_ + row % kLanes),
        right_(block.right),
        out_(block.sums + row * block.row_step),
        rows_(block.rows - row) {
    each([&](int r, int v, Vec& sum) LAMINA_INLINE {
      sum = kMixed ? load(right_ + v * step_) + splat(left(r, 0)) : zero();
    });
  }

  HWY_INLINE void fetch_sums() {
    each([&](int r, int v, Vec&) LAMINA_INLINE { __builtin_prefetch(place(r, v), 1); });
  }

  HWY_INLINE void accumulate() {
    Lookahead::Walk& walk = block_.lookahead->walk();
    const char* ahead = walk.next;
    const int64_t ahead_step = walk.step;
    const int64_t end = kHeader + block_.depth * kLanes;
    int64_t at = kHeader;
    for (; at + kStripPeriod * kLanes < end; at += 2 * kStripPeriod * kLanes, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      __builtin_prefetch(ahead + kCacheLine, 0, 2);
      add_period(at);
      add_period(at + kStripPeriod * kLanes);
    }
    if (at < end) add_period(at);
    walk.next = ahead;
  }

  HWY_INLINE void write() {
    const bool adds = block_.adds;
    const auto write_part = [&](int64_t rows, int64_t columns) LAMINA_INLINE {
      const Row scales = right(kLanes);
      each([&](int r, int v, Vec& sum) LAMINA_INLINE {
        if (r >= rows) return;
        Vec value = kMixed ? sum * scales[v] * splat(left(r, kLanes)) : sum;
        if (adds) value += load(place(r, v), columns - v * kLanes);
        store(value, place(r, v), columns - v * kLanes);
      });
    };
    if (HWY_LIKELY(rows_ >= kTileRows && block_.columns == Vectors * kLanes)) {
      write_part(kTileRows, Vectors * kLanes);
    } else {
      write_part(rows_, block_.columns);
    }
  }

 private:
  using Row = std::array<Vec, Vectors>;
  static constexpr bool kMixed = Kind != Product::plain;

  template <class Body>
  HWY_INLINE void each(const Body& body) {
    unroll<kTileRows * Vectors>([&](int i) LAMINA_INLINE {
      body(i / Vectors, i % Vectors, sums_[i / Vectors][i % Vectors]);
    });
  }

  HWY_INLINE const float& left(int r, int64_t at) const {
    return left_[r / kLanes * step_ + r % kLanes + at];
  }
  HWY_INLINE Row right(int64_t at) const {
    Row row{};
    unroll<Vectors>([&](int v) LAMINA_INLINE { row[v] = load(right_ + v * step_ + at); });
    return row;
  }
  HWY_INLINE float* place(int r, int v) const { return out_ + r * row_step_ + v * vector_step_; }

  HWY_INLINE void add_single(int64_t at) {
    const Row b = right(at);
    each([&](int r, int v, Vec& sum)
             LAMINA_INLINE { sum = hn::MulAdd(splat(left(r, at)), b[v], sum); });
  }

  HWY_INLINE void add_period(int64_t at) {
    if constexpr (kMixed) {
      const Row b0 = right(at);
      const Row b1 = right(at + kLanes);
      if constexpr (kRegisters == 32) {
        const Row b2 = right(at + 2 * kLanes);
        each([&](int r, int v, Vec& sum) LAMINA_INLINE {
          sum = FloatArithmetic<Kind>::add_triple(sum, left(r, at), left(r, at + kLanes),
                                                  left(r, at + 2 * kLanes), b0[v], b1[v], b2[v]);
        });
      } else {
        each([&](int r, int v, Vec& sum) LAMINA_INLINE {
          sum = hn::MulAdd(splat(left(r, at)) + b1[v], splat(left(r, at + kLanes)) + b0[v], sum);
        });
        add_single(at + 2 * kLanes);
      }
    } else {
      unroll<kStripPeriod>([&](int k) LAMINA_INLINE { add_single(at + k * kLanes); });
    }
  }

  const OuterBlock& block_;
  int64_t step_;
  const float* left_;
  const float* right_;
  float* out_;
  int64_t rows_;
  int64_t row_step_ = block_.row_step;
  int64_t vector_step_ = block_.vector_step;
  std::array<Row, kTileRows> sums_{};
};

template <Product Kind, int Vectors>
HWY_INLINE void multiply_tiles(const OuterBlock& block) {
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    OuterTile<Kind, Vectors> tile(block, row);
    if (block.cold) tile.fetch_sums();
    tile.accumulate();
    tile.write();
  }
}

template <Product Kind>
void multiply(const OuterBlock& block) {
  block.columns > kLanes ? multiply_tiles<Kind, kBlockStrips>(block)
                         : multiply_tiles<Kind, 1>(block);
}

void add(const float* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) store(load(from + i) + load(to + i), to + i);
}

template <Product Kind>
constexpr OuterProduct kRoutines{scatter, finish_strips<Kind>, multiply<Kind>, add};

const OuterProduct* find_routines([[maybe_unused]] Product product) {
#if HWY_TARGET == HWY_AVX3
  if (product == Product::mixed_from_memory) return &kRoutines<Product::mixed_from_memory>;
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (product == Product::mixed) return &kRoutines<Product::mixed>;
#endif
  return &kRoutines<Product::plain>;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_routines);

const OuterProduct& outer_product(Product product) {
  return *HWY_DYNAMIC_DISPATCH(find_routines)(product);
}

}  // namespace lamina::cpu
#endif
