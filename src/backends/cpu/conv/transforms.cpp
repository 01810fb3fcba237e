#include "backends/cpu/conv/transforms.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/transforms.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

namespace tc = toom_cook;

template <int N>
using Line = std::array<Vec, N>;

HWY_INLINE int64_t cell(int64_t row, int64_t column) {
  return (row * tc::kMaxPoints + column) * kLanes;
}

// The inner product of d, from `Shift` on, with a monic polynomial of every second power.
template <int N, int First, int Last, int Shift>
HWY_INLINE Vec dot(const Line<N>& d) {
  static constexpr tc::Polynomial kTerms = tc::product_without(N, First, Last);
  constexpr int kDegree = N - 1 - (Last - First + 1);
  Vec sum = d[kDegree + Shift];
  LAMINA_UNROLL for (int power = kDegree - 2; power >= 0; power -= 2) {
    sum = hn::MulAdd(splat(static_cast<float>(kTerms[power])), d[power + Shift], sum);
  }
  return sum;
}

// B' d. The rows of +p and -p are (x + p) Q and (x - p) Q for one Q, so they share their sums.
template <int N, int Index = 0>
HWY_INLINE Line<N> transform_input(const Line<N>& d) {
  if constexpr (Index < 2 * tc::pairs(N)) {
    constexpr auto kPoint = static_cast<float>(tc::point(N, Index));
    const Vec q = dot<N, Index, Index + 1, 0>(d);
    const Vec xq = dot<N, Index, Index + 1, 1>(d);
    Line<N> out = transform_input<N, Index + 2>(d);
    out[Index] = hn::MulAdd(splat(kPoint), q, xq);
    out[Index + 1] = hn::NegMulAdd(splat(kPoint), q, xq);
    return out;
  } else {
    Line<N> out = d;
    if constexpr (N % 2 == 0) out[N - 2] = dot<N, N - 2, N - 2, 0>(d);
    out[N - 1] = dot<N, N, N - 1, 0>(d);
    return out;
  }
}

// A' m, one output at a time. Even powers of +p and -p take their sum, and odd ones the difference.
template <int N>
class OutputTransform {
 public:
  template <class Load>
  HWY_INLINE OutputTransform(int64_t outputs, const Load& product) : last_(outputs - 1) {
    LAMINA_UNROLL for (int j = 0; j < N; ++j) m_[j] = product(j);
    LAMINA_UNROLL for (int j = 0; j < 2 * kPairs; j += 2) {
      const Vec difference = m_[j] - m_[j + 1];
      m_[j] += m_[j + 1];
      m_[j + 1] = difference;
    }
  }

  HWY_INLINE Vec operator[](int i) const {
    if constexpr (N == 1) return m_[0];
    Vec sum = i == 0 && N % 2 == 0 ? m_[std::max(N - 2, 0)] : zero();
    LAMINA_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const Vec term = m_[2 * pair + i % 2];
      const float factor = kPowers[i][pair];
      if (pair == 0 && (i > 0 || N % 2 == 1)) {
        sum = factor == 1 ? term : splat(factor) * term;
      } else {
        sum = factor == 1 ? sum + term : hn::MulAdd(splat(factor), term, sum);
      }
    }
    return i == last_ ? sum + m_[N - 1] : sum;
  }

 private:
  static constexpr int kPairs = tc::pairs(N);
  static constexpr auto kPowers = [] {
    std::array<std::array<float, N>, N> powers{};
    for (int i = 0; i < N; ++i) {
      for (int pair = 0; pair < tc::pairs(N); ++pair) {
        powers[i][pair] = static_cast<float>(tc::integer_power(tc::pair_point(N, pair), i));
      }
    }
    return powers;
  }();

  Line<N> m_{};
  int64_t last_;
};

template <int N>
inline constexpr int kMostOutputs = std::max(N - 1, 1);

template <int N, class Element>
HWY_FLATTEN void input_columns(const InputTile& tile, int64_t channel, int64_t count, int64_t width,
                               TileBuffer& to) {
  const auto [data, row_step, column_step, rows, columns, zero_point] = tile;
  const Vec offset = splat(zero_point);
  const auto transform = [&, columns = columns, step = column_step,
                          first = static_cast<const Element*>(data) + channel -
                                  rows.begin * row_step](const auto& read) LAMINA_INLINE {
    const Element* top = first;
    for (int64_t j = columns.begin; j < columns.end; ++j, top += step) {
      Line<N> line{};
      LAMINA_UNROLL for (int i = 0; i < N; ++i) line[i] = read(top, i);
      line = transform_input<N>(line);
      LAMINA_UNROLL for (int i = 0; i < N; ++i) store(line[i], &to.floats[cell(i, j)]);
    }
  };
  const int64_t step = row_step;
  if (rows.size() == N && count >= kLanes) {
    transform([&](const Element* top, int i)
                  LAMINA_INLINE { return load_real(top + i * step, kLanes, offset); });
  } else {
    const uint32_t real = (1U << rows.end) - (1U << rows.begin);
    transform([&](const Element* top, int i) LAMINA_INLINE {
      return (real >> i & 1) != 0 ? load_real(top + i * step, count, offset) : zero();
    });
  }
  for (const Range padding : {Range{0, columns.begin}, Range{columns.end, width}}) {
    for (int64_t j = padding.begin; j < padding.end; ++j) {
      LAMINA_UNROLL for (int i = 0; i < N; ++i) store(zero(), &to.floats[cell(i, j)]);
    }
  }
}

template <int N>
HWY_FLATTEN void input_rows(const TileBuffer& from, int64_t height, const float* gains, float scale,
                            float* to, int64_t slot) {
  const Vec factor = gains != nullptr ? load(gains) * splat(scale) : splat(1);
  for (int64_t i = 0; i < height; ++i) {
    Line<N> line{};
    LAMINA_UNROLL for (int j = 0; j < N; ++j) line[j] = load(&from.floats[cell(i, j)]) * factor;
    line = transform_input<N>(line);
    LAMINA_UNROLL for (int j = 0; j < N; ++j, to += slot) store(line[j], to);
  }
}

template <int N>
HWY_FLATTEN void output_columns(const float* from, int64_t slot, int64_t width, int64_t outputs,
                                TileBuffer& to) {
  for (int64_t j = 0; j < width; ++j, from += slot) {
    const OutputTransform<N> line(
        outputs, [&](int i) LAMINA_INLINE { return load(from + i * width * slot); });
    LAMINA_UNROLL for (int i = 0; i < kMostOutputs<N>; ++i) {
      if (i == outputs) break;
      store(line[i], &to.floats[cell(i, j)]);
    }
  }
}

template <int N, bool Quantized>
HWY_FLATTEN void output_rows(const TileBuffer& from, int64_t rows, int64_t columns, int64_t outputs,
                             float scale, const Target& target, int64_t pixel, Pair pixel_steps) {
  for (int64_t i = 0; i < rows; ++i, pixel += pixel_steps[0]) {
    const OutputTransform<N> line(
        outputs, [&](int j) LAMINA_INLINE { return load(&from.floats[cell(i, j)]); });
    finish_as<Quantized, kMostOutputs<N>>(
        target, columns, pixel, pixel_steps[1],
        [&](int j, Vec bias) LAMINA_INLINE { return hn::MulAdd(line[j], splat(scale), bias); });
  }
}

template <int N>
void filter(const float* coefficients, int64_t taps, const float* from, int64_t width, float* to) {
  for (int64_t column = 0; column < width; column += kLanes) {
    Line<N> sums{};
    LAMINA_UNROLL for (int i = 0; i < N; ++i) sums[i] = zero();
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Vec weight = load(from + tap * width + column);
      LAMINA_UNROLL for (int i = 0; i < N; ++i) {
        sums[i] = hn::MulAdd(splat(coefficients[i * taps + tap]), weight, sums[i]);
      }
    }
    LAMINA_UNROLL for (int i = 0; i < N; ++i) store(sums[i], to + i * width + column);
  }
}

template <class Element, int... Index>
constexpr auto make_all(std::integer_sequence<int, Index...>) {
  return std::array{Transforms{input_columns<Index + 1, Element>, input_rows<Index + 1>,
                               output_columns<Index + 1>,
                               output_rows<Index + 1, sizeof(Element) == 1>, filter<Index + 1>}...};
}

const Transforms* find_transforms(int64_t points, bool quantized) {
  static constexpr auto kAll = make_all<float>(std::make_integer_sequence<int, tc::kMaxPoints>());
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2  // no others have the int16 product
  static constexpr auto kQuantized =
      make_all<uint8_t>(std::make_integer_sequence<int, tc::kMaxPoints>());
  if (quantized) return &kQuantized[points - 1];
#endif
  return quantized ? nullptr : &kAll[points - 1];
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_transforms);

const Transforms& transforms(int64_t points, bool quantized) {
  return *HWY_DYNAMIC_DISPATCH(find_transforms)(points, quantized);
}

}  // namespace lamina::cpu
#endif
