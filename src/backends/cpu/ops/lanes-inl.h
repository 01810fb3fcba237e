// Vector helpers for operands of any stride, and comparisons that keep NaN.
#if defined(LAMINA_CPU_OPS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_OPS_LANES_INL_H
#undef LAMINA_CPU_OPS_LANES_INL_H
#else
#define LAMINA_CPU_OPS_LANES_INL_H
#endif

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// Out of line, since they are rare and would swell the loops that call them.
HWY_NOINLINE inline Vec load_scattered(const float* from, int64_t stride, int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2 && count >= kLanes) {  // as in the scores of a detector with one class
    return hn::ConcatEven(kFloats, load(from + kLanes, kLanes - 1), load(from));
  }
#endif
  std::array<float, kLanes> lanes{};
  for (int64_t lane = 0; lane < std::min(count, kLanes); ++lane) lanes[lane] = from[lane * stride];
  return load(lanes.data());
}

HWY_NOINLINE inline void store_scattered(Vec value, float* to, int64_t stride, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if (stride == 2 && count >= kLanes) {
    constexpr __mmask16 kEven = 0x5555;
    const Vec upper = hn::ConcatUpperUpper(kFloats, value, value);
    _mm512_mask_storeu_ps(to, kEven, _mm512_maskz_expand_ps(kEven, value.raw));
    _mm512_mask_storeu_ps(to + kLanes, kEven, _mm512_maskz_expand_ps(kEven, upper.raw));
    return;
  }
#endif
  std::array<float, kLanes> lanes{};
  store(value, lanes.data());
  for (int64_t lane = 0; lane < std::min(count, kLanes); ++lane) to[lane * stride] = lanes[lane];
}

// Of the floats that lie `stride` apart, these take the first `count`, and reach no further.
HWY_INLINE Vec load_strided(const float* from, int64_t stride, int64_t count) {
  if (HWY_LIKELY(stride == 1)) return load(from, count);
  return HWY_LIKELY(stride == 0) ? splat(*from) : load_scattered(from, stride, count);
}

HWY_INLINE void store_strided(Vec value, float* to, int64_t stride, int64_t count) {
  HWY_LIKELY(stride == 1) ? store(value, to, count) : store_scattered(value, to, stride, count);
}

// NaN if either operand is. The x86 instructions give their second operand then.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
HWY_INLINE Vec larger(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(a, a), hn::Max(a, b), a); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(a, a), hn::Min(a, b), a); }
#else
HWY_INLINE Vec larger(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }
#endif

// The ways to fold many values into one. Each is also a function of two vectors.
struct Sum {
  static constexpr float kNeutral = 0;
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return a + b; }
};
struct Product {
  static constexpr float kNeutral = 1;
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return a * b; }
};
struct Maximum {
  static constexpr float kNeutral = -std::numeric_limits<float>::infinity();
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return larger(a, b); }
};
struct Minimum {
  static constexpr float kNeutral = std::numeric_limits<float>::infinity();
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return smaller(a, b); }
};

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
