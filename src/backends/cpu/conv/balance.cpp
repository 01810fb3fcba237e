#include "backends/cpu/conv/balance.h"

#include <bit>
#include <cmath>
#include <vector>

#include "backends/cpu/conv/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/balance.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/mixed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostSpikes = 2;
constexpr int kRowsAtOnce = 4;  // hides the latency of each row's chain, and shares the gains

// `peaks` holds the largest magnitude that each lane saw.
HWY_INLINE RowScale scale_from(Vec peaks) {
  const Vec power = power_below(hn::MaxOfLanes(kFloats, peaks));
  const size_t large = hn::CountTrue(kFloats, peaks >= power * splat(0x1p-7F));
  return {hn::GetLane(inverse_power(power)), hn::GetLane(power), large <= kMostSpikes};
}

// Calls body(k, count) for each vector of a row, with a constant count for all but the last.
template <class Body>
HWY_INLINE void for_vectors(int64_t depth, const Body& body) {
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) body(k, kLanes);
  if (k < depth) body(k, depth - k);
}

// Calls body<count>(row) for each group of rows.
template <class Body>
HWY_INLINE void for_row_groups(int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce) {
    body.template operator()<kRowsAtOnce>(row);
  }
  unroll<kRowsAtOnce - 1>([&](auto index) LAMINA_INLINE {
    if (rows - row == index + 1) body.template operator()<index + 1>(row);
  });
}

HWY_FLATTEN RowScale measure_patch(const Patch& patch, int64_t depth, const float* gains) {
  const Patch local = patch;
  Vec peaks = zero();
  Vec total = zero();
  for_vectors(depth, [&](int64_t k, int64_t count) HWY_ATTR {
    Vec high = zero();
    for (int64_t y = 0; y < local.rows; ++y) {
      const float* pixel = local.data + y * local.row_step + k;
      Vec row = zero();
      LAMINA_UNROLL for (int64_t x = 0; x < kMaxPatchColumns; ++x, pixel += local.column_step) {
        if (x == local.columns) break;
        row = raise(row, load(pixel, count));
      }
      high = hn::Max(high, row);
    }
    high *= hn::Abs(load(gains + k, count));
    peaks = hn::Max(peaks, high);
    total += high;
  });
  // The transforms magnify the error, so a tile also needs a fair share of its channels to be
  // large.
  RowScale scale = scale_from(peaks);
  scale.spiky =
      scale.spiky || sum_of_lanes(total) < scale.backward * static_cast<float>(depth) / 16;
  return scale;
}

// Sums the products of the pairs in a group of rows, which come a vector at a time.
template <int Group>
class PairSums {
 public:
  HWY_INLINE explicit PairSums(int64_t depth) : paired_(depth - depth % kMixedPeriod) {
    LAMINA_UNROLL for (int r = 0; r < Group; ++r) sums_[r] = zero();
  }

  HWY_INLINE void move_to(int64_t k) {
    starts_ = hn::BitCast(kFloats, hn::Load(kInts, &kPairStarts[phase_]));
    if (HWY_UNLIKELY(k + kLanes > paired_)) {
      starts_ = hn::IfThenElseZero(hn::FirstN(kFloats, std::max<int64_t>(paired_ - k, 0)), starts_);
    }
    phase_ = phase_ == 2 * kLanes ? 0 : phase_ + kLanes;
  }

  HWY_INLINE void add([[maybe_unused]] int row, [[maybe_unused]] Vec x) {
#if HWY_TARGET != HWY_SCALAR
    sums_[row] = hn::MulAdd(hn::And(x, starts_), hn::Reverse2(kFloats, x), sums_[row]);
#endif
  }

  HWY_INLINE void write(float* terms) const {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    if constexpr (Group == 4) {
      // Only even lanes hold sums, so they can be packed four rows to a block of four lanes.
      const Vec low = hn::OddEven(hn::DupEven(sums_[1]), sums_[0]);
      const Vec high = hn::OddEven(hn::DupEven(sums_[3]), sums_[2]);
      const hn::Repartition<double, Floats> pairs;
      const auto a = hn::BitCast(pairs, low);
      const auto b = hn::BitCast(pairs, high);
      const Vec blocks = hn::BitCast(kFloats, hn::InterleaveLower(pairs, a, b)) +
                         hn::BitCast(kFloats, hn::InterleaveUpper(pairs, a, b));
      hn::StoreU(sum_blocks(kFloats, blocks), hn::FixedTag<float, 4>(), terms);
      return;
    }
#endif
    LAMINA_UNROLL for (int r = 0; r < Group; ++r) terms[r] = sum_of_lanes(sums_[r]);
  }

 private:
  template <class Tag>
  static HWY_INLINE auto sum_blocks(Tag, hn::Vec<Tag> x) {
    if constexpr (hn::MaxLanes(Tag()) <= 4) {
      return x;
    } else {
      const hn::Half<Tag> half;
      return sum_blocks(half, hn::LowerHalf(half, x) + UpperHalf(half, x));
    }
  }

  int64_t paired_;
  int64_t phase_ = 0;
  Vec starts_{};
  std::array<Vec, Group> sums_{};
};

HWY_FLATTEN void scale_rows(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                            int64_t rows, int64_t depth, const float* gains, RowFacts& facts,
                            int64_t first) {
  for_row_groups(rows, [=, &facts]<int Group>(int64_t row) HWY_ATTR {
    const float* source = from + row * from_pitch;
    float* out = to + row * to_pitch;
    std::array<Vec, Group> factors{};
    LAMINA_UNROLL for (int r = 0; r < Group; ++r) factors[r] = zero();
    for_vectors(depth, [&](int64_t k, int64_t count) HWY_ATTR {
      const Vec gain = load(gains + k, count);
      LAMINA_UNROLL for (int r = 0; r < Group; ++r) {
        factors[r] = raise(factors[r], load(source + r * from_pitch + k, count) * gain);
      }
    });
    LAMINA_UNROLL for (int r = 0; r < Group; ++r) {
      const RowScale scale = scale_from(factors[r]);
      factors[r] = splat(scale.forward);
      facts.scales[first + row + r] = scale.backward;
      facts.spiky[first + row + r] = scale.spiky;
    }
    PairSums<Group> sums(depth);
    for_vectors(depth, [&](int64_t k, int64_t count) HWY_ATTR {
      const Vec gain = load(gains + k, count);
      sums.move_to(k);
      LAMINA_UNROLL for (int r = 0; r < Group; ++r) {
        const Vec x = load(source + r * from_pitch + k, count) * gain * factors[r];
        store(x, out + r * to_pitch + k);
        sums.add(r, x);
      }
    });
    sums.write(&facts.terms[first + row]);
  });
}

HWY_FLATTEN void row_terms(const float* data, int64_t pitch, int64_t rows, int64_t depth,
                           RowFacts& facts) {
  for_row_groups(rows, [=, &facts]<int Group>(int64_t row) HWY_ATTR {
    PairSums<Group> sums(depth);
    for_vectors(depth, [&](int64_t k, int64_t count) HWY_ATTR {
      sums.move_to(k);
      LAMINA_UNROLL for (int r = 0; r < Group; ++r)
          sums.add(r, load(data + (row + r) * pitch + k, count));
    });
    sums.write(&facts.terms[row]);
  });
}

void add_row_sizes(const float* filters, int64_t width, int64_t depth, RowSize* sizes) {
  constexpr int kBias = 127;
  std::array<float, kMaxTileVectors * kLanes> factors{};
  for (int64_t column = 0; column < width; column += kLanes) {
    Vec peak = zero();
    for (int64_t k = 0; k < depth; ++k) peak = raise(peak, load(filters + k * width + column));
    store(inverse_power(power_below(peak)), &factors[column]);
  }
  for (int64_t k = 0; k < depth; ++k) {
    auto exponents = hn::Zero(kInts);
    int64_t count = 0;
    for (int64_t column = 0; column < width; column += kLanes) {
      const Vec weight = hn::Abs(load(filters + k * width + column));
      exponents += hn::ShiftRight<23>(hn::BitCast(kInts, weight * load(&factors[column])));
      count += kLanes - static_cast<int64_t>(hn::CountTrue(kFloats, weight == zero()));
    }
    sizes[k] =
        sizes[k] + RowSize{hn::GetLane(hn::SumOfLanes(kInts, exponents)) - kBias * count, count};
  }
}

// Does for one strip what scale_panel does.
bool scale_strip(float* header, int64_t width, int64_t depth, const float* gains, float size) {
  float* const weights = header + kPanelHeaderRows * width;
  Vec peak = zero();
  int64_t live_rows = 0;
  for (int64_t k = 0; k < depth; ++k) {
    __builtin_prefetch(weights + (k + 48) * width);
    const Vec weight = load(weights + k * width) * splat(gains[k] == 0 ? 0 : 1 / gains[k]);
    store(weight, weights + k * width);
    peak = hn::Max(peak, hn::Abs(weight));
    live_rows += gains[k] != 0 ? 1 : 0;
  }
  const Vec unit = inverse_power(power_below(peak));
  Vec squares = zero();
  for (int64_t k = 0; k < depth; ++k) {
    const Vec weight = load(weights + k * width) * unit;
    squares += weight * weight;
  }
  // The square root of 2 centres the rounding down to a power of two.
  const Vec excess = hn::Sqrt(squares * splat(2 / static_cast<float>(depth))) / splat(size);
  const Vec backward = power_below(power_below(peak) * excess);
  const Vec forward = inverse_power(backward);
  const auto live = splat(static_cast<float>(live_rows));
  Vec small = live;
  Vec tiny = live;
  for (int64_t k = 0; k < depth; ++k) {
    const Vec weight = load(weights + k * width) * forward;
    store(weight, weights + k * width);
    small -= hn::IfThenElseZero(hn::Abs(weight) > splat(size * 0x1p-7F), splat(1));
    tiny -= hn::IfThenElseZero(hn::Abs(weight) > splat(size * 0x1p-15F), splat(1));
  }
  Vec terms = zero();
  for (int64_t k = 0; k + kMixedPeriod <= depth; k += kMixedPeriod) {
    const float* row = weights + k * width;
    terms -=
        hn::MulAdd(load(row), load(row + width), load(row + 2 * width) * load(row + 3 * width));
  }
  store(terms, header);
  store(backward, header + width);
  // A row that is not spiky has too many large entries for all to meet a column's tiny weights.
  const Vec spikes = splat(kMostSpikes);
  const auto holes = hn::Or(tiny > spikes, small > hn::MulAdd(live, splat(1.0F / 12), spikes));
  return hn::AllFalse(kFloats, hn::And(backward > zero(), holes));
}

bool scale_panel(float* panel, int64_t width, int64_t depth, const float* gains, float size) {
  bool dense = true;
  for (int64_t column = 0; column < width; column += kLanes) {
    dense = scale_strip(panel + column, width, depth, gains, size) && dense;
  }
  return dense;
}

const BalanceRoutines* routines() {
  static constexpr BalanceRoutines kRoutines{measure_patch, scale_rows, row_terms, add_row_sizes,
                                             scale_panel};
  return &kRoutines;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(routines);

const BalanceRoutines& balance_routines() { return *HWY_DYNAMIC_DISPATCH(routines)(); }

float channel_gain(RowSize size, int64_t index) {
  if (size.weights == 0) return 0;
  const auto exponent = static_cast<int>(size.exponents / size.weights);
  const float gain = std::ldexp(1.0F, std::clamp(exponent, -100, 0));
  const bool negative = std::popcount(static_cast<uint64_t>(index) * 0x9E3779B97F4A7C15U) % 2 == 1;
  return negative ? -gain : gain;
}

}  // namespace lamina::cpu
#endif
