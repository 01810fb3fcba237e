#include "backends/cpu/conv/narrow.h"

#include <cmath>

#include "backends/cpu/conv/tiles.h"
#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/narrow.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr float kLargestInt8 = 127;
constexpr float kLargestInt16 = 16383;
constexpr float kLongestInt16 = 46000;  // leaves room for rounding
constexpr float kTiny = 1e-36F;

// Of two magnitudes, the larger or a NaN.
HWY_INLINE Vec larger(Vec a, Vec b) {
  const hn::RebindToUnsigned<Floats> bits;
  return hn::BitCast(kFloats, hn::Max(hn::BitCast(bits, a), hn::BitCast(bits, b)));
}

// The entry in the low bits of a word.
template <Product Kind>
HWY_INLINE Ints round_weight(Vec weight) {
  if constexpr (is_integer(Kind)) return hn::NearestInt(weight);
  const Ints bits = as_ints(weight);
  const Ints odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kInts, 1));
  const Ints rounded = hn::ShiftRight<16>(bits + odd + hn::Set(kInts, 0x7FFF));
  return hn::IfThenElse(hn::RebindMask(kInts, hn::IsNaN(weight)), hn::Set(kInts, 0x7FC0), rounded);
}

HWY_INLINE Vec weight_at(const FloatStrip& strip, int64_t k) {
  if (k >= strip.depth) return zero();
  const Vec weight = load(strip.data + k * strip.width);
  if (strip.gains == nullptr) return weight;
  return weight * splat(strip.gains[k] == 0 ? 0 : 1 / strip.gains[k]);
}

// The real size of one integer step in each column.
template <Product Kind>
HWY_INLINE Vec column_steps(const FloatStrip& strip) {
  if (strip.gains == nullptr) return splat(1);
  Vec peak = splat(1e-30F);
  for (int64_t k = 0; k < strip.depth; ++k) peak = larger(peak, hn::Abs(weight_at(strip, k)));
  if constexpr (Kind == Product::int8) return peak / splat(kLargestInt8);
  const Vec unit = splat(1) / peak;
  Vec squares = zero();
  for (int64_t k = 0; k < strip.depth; ++k) {
    const Vec weight = weight_at(strip, k) * unit;
    squares = hn::MulAdd(weight, weight, squares);
  }
  return peak * hn::Max(splat(1 / kLargestInt16), hn::Sqrt(squares) / splat(kLongestInt16));
}

template <Product Kind>
void narrow_strip(const FloatStrip& strip, float* header) {
  constexpr int kEntries = entries_in_word(Kind);
  constexpr int kBits = 32 / kEntries;
  const Vec steps = column_steps<Kind>(strip);
  const Vec forward = splat(1) / steps;
  const int64_t words = strip.words;
  float* const out = header + kPanelHeaderRows * strip.width;
  Ints sum = hn::Zero(kInts);
  for (int64_t index = 0; index < words; ++index) {
    Ints word = hn::Zero(kInts);
    unroll<kEntries>([&](auto place) LAMINA_INLINE {
      const Ints entry = round_weight<Kind>(weight_at(strip, index * kEntries + place) * forward);
      sum += entry;
      word = hn::Or(word,
                    hn::ShiftLeft<kBits * place>(hn::And(entry, hn::Set(kInts, (1 << kBits) - 1))));
    });
    store(as_floats(word), out + index * strip.width);
  }
  Ints terms = Kind == Product::int8 ? sum * hn::Set(kInts, strip.zero_point) : hn::Zero(kInts);
#if HWY_TARGET == HWY_AVX3
  const auto word = [&](int64_t index)
                        LAMINA_INLINE { return as_ints(load(out + index * strip.width)); };
  for (int64_t k = 0; is_mixed(Kind) && k + kMixedPeriod <= words; k += kMixedPeriod) {
    terms += pair_products(word(k), word(k + 1)) + pair_products(word(k + 2), word(k + 3));
  }
#endif
  store(as_floats(hn::Neg(terms)), header);
  store(strip.scales != nullptr ? steps * load(strip.scales) : steps, header + strip.width);
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

using Square = std::array<Vec, kLanes>;

// Lane i of the result combines all lanes of vector i.
template <int Count = kLanes, class Combine>
HWY_INLINE Vec reduce_each(const Vec* vectors, const Combine& combine) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    const Vec low = reduce_each<Count / 2>(vectors, combine);
    const Vec high = reduce_each<Count / 2>(vectors + Count / 2, combine);
    return combine(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low));
  }
}

// Calls body(index, x) with the floats that make each vector of words, times their gains.
template <int Entries, bool Gains, class Body>
HWY_INLINE void for_words(const float* row, const float* gains, int64_t depth, const Body& body) {
  const auto step = [&](int64_t k, int64_t left) LAMINA_INLINE {
    std::array<Vec, Entries> x{};
    unroll<Entries>([&](int i) LAMINA_INLINE {
      const int64_t count = std::max<int64_t>(left - i * kLanes, 0);
      x[i] = load(row + k + i * kLanes, count);
      if constexpr (Gains) x[i] *= load(gains + k + i * kLanes, count);
    });
    body(k / Entries, (left + Entries - 1) / Entries, x);
  };
  int64_t k = 0;
  for (; k + Entries * kLanes <= depth; k += Entries * kLanes) step(k, Entries * kLanes);
  if (k < depth) step(k, depth - k);
}

// Its largest lane bounds the row: the magnitude for int8, and for int16 a sum of squares.
template <Product Kind, bool Gains>
HWY_INLINE Vec measure_row(const float* row, const float* gains, int64_t depth) {
  std::array sizes{splat(kTiny), zero()};
  for_words<2, Gains>(row, gains, depth, [&](int64_t, int64_t, const auto& x) LAMINA_INLINE {
    unroll<2>([&](int i) LAMINA_INLINE {
      sizes[i] = Kind == Product::int8 ? larger(sizes[i], hn::Abs(x[i]))
                                       : hn::MulAdd(x[i], x[i], sizes[i]);
    });
  });
  return Kind == Product::int8 ? larger(sizes[0], sizes[1]) : sizes[0] + sizes[1];
}

template <Product Kind, size_t Entries>
HWY_INLINE Vec make_words(const std::array<Vec, Entries>& x, Vec forward) {
  // Adding this leaves the nearest integer in the low bits.
  const Vec rounder = splat(0x1.8p23F + (Kind == Product::int8 ? kByteZero : 0));
  const hn::Repartition<uint16_t, Floats> halves;
  const auto pair = [&](int i) LAMINA_INLINE {
    return hn::ConcatEven(halves, hn::BitCast(halves, hn::MulAdd(x[i + 1], forward, rounder)),
                          hn::BitCast(halves, hn::MulAdd(x[i], forward, rounder)));
  };
  if constexpr (Kind == Product::bf16) {
    auto words = x[0].raw;
    asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(words) : "v"(x[1].raw));
    return {words};
  } else if constexpr (Kind == Product::int8) {
    return hn::BitCast(kFloats, hn::ConcatEven(kBytes, hn::BitCast(kBytes, pair(2)),
                                               hn::BitCast(kBytes, pair(0))));
  } else {
    return hn::BitCast(kFloats, pair(0));
  }
}

// Returns the products of the row's pairs, still spread over the lanes.
template <Product Kind, bool Gains>
HWY_INLINE Vec round_row(const float* row, const float* gains, int64_t depth, Vec forward,
                         float* to) {
  constexpr int kEntries = entries_in_word(Kind);
  const int64_t paired = (depth + 1) / 2 / kMixedPeriod * kMixedPeriod;
  Ints terms = hn::Zero(kInts);
  int64_t phase = 0;
  for_words<kEntries, Gains>(
      row, gains, depth, [&](int64_t index, int64_t count, const auto& x) LAMINA_INLINE {
        const Vec words = make_words<Kind>(x, forward);
        // Only int16 rounds in place. The others fill their vector, which matrix units read.
        store(words, to + index, kEntries == 2 && is_integer(Kind) ? count : kLanes);
        if constexpr (is_mixed(Kind)) {
          Ints starts = hn::Load(kInts, &kPairStarts[phase]);
          if (index + kLanes > paired) {
            starts =
                hn::IfThenElseZero(hn::FirstN(kInts, std::max<int64_t>(paired - index, 0)), starts);
          }
          phase = phase == 2 * kLanes ? 0 : phase + kLanes;
          terms +=
              pair_products(hn::And(as_ints(words), starts), as_ints(hn::Reverse2(kFloats, words)));
        }
      });
  return as_floats(terms);
}

// A vector's worth of rows at a time, so that they share the sums across lanes.
template <Product Kind, bool Gains>
HWY_FLATTEN void round_rows(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                            int64_t rows, int64_t depth, const float* gains, float* scales,
                            float* terms) {
  Square lanes{};
  alignas(64) std::array<float, kLanes> forward{};
  Vec steps = splat(1);
  if constexpr (is_integer(Kind)) {
    for (int64_t r = 0; r < rows; ++r) {
      lanes[r] = measure_row<Kind, Gains>(from + r * from_pitch, gains, depth);
    }
    const Vec sizes =
        reduce_each(lanes.data(), [](Vec a, Vec b) LAMINA_INLINE { return larger(a, b); });
    const float most = std::min(kLargestInt16, kLongestInt16 / std::sqrt(float{kLanes}));
    steps =
        Kind == Product::int8 ? sizes * splat(1 / kLargestInt8) : hn::Sqrt(sizes) * splat(1 / most);
    store(splat(1) / steps, forward.data());
  }
  store(steps, scales, rows);
  for (int64_t r = 0; r < rows; ++r) {
    lanes[r] = round_row<Kind, Gains>(from + r * from_pitch, gains, depth, splat(forward[r]),
                                      to + r * to_pitch);
  }
  if constexpr (is_mixed(Kind)) {
    const auto add = [](Vec a, Vec b) LAMINA_INLINE { return as_floats(as_ints(a) + as_ints(b)); };
    store(reduce_each(lanes.data(), add), terms, rows);
  }
}

template <Product Kind>
void narrow_rows(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
                 int64_t depth, const float* gains, RowFacts& facts, int64_t first) {
  const auto round = gains != nullptr ? round_rows<Kind, true> : round_rows<Kind, false>;
  for (int64_t row = 0; row < rows; row += kLanes) {
    round(from + row * from_pitch, from_pitch, to + row * to_pitch, to_pitch,
          std::min(kLanes, rows - row), depth, gains, &facts.scales[first + row],
          &facts.terms[first + row]);
  }
}

template <Product Kind>
constexpr NarrowRoutines kRoutines{narrow_rows<Kind>, narrow_strip<Kind>};

#else

template <Product Kind>
constexpr NarrowRoutines kRoutines{nullptr, narrow_strip<Kind>};

#endif

NarrowRoutines find_routines(Product product) {
  switch (product) {
#if HWY_TARGET == HWY_AVX3
    case Product::bf16: return kRoutines<Product::bf16>;
    case Product::int16_mixed: return kRoutines<Product::int16_mixed>;
#endif
    case Product::int16: return kRoutines<Product::int16>;
    case Product::int8: return kRoutines<Product::int8>;
    default: return {};
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_routines);

NarrowRoutines narrow_routines(Product product) {
  return HWY_DYNAMIC_DISPATCH(find_routines)(product);
}

}  // namespace lamina::cpu
#endif
