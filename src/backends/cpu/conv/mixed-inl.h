// The arithmetic of the float32 products, and of the scaling that the mixed one needs.
#if defined(LAMINA_CPU_MIXED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_MIXED_INL_H
#undef LAMINA_CPU_MIXED_INL_H
#else
#define LAMINA_CPU_MIXED_INL_H
#endif

#include "backends/cpu/bytes-inl.h"
#include "backends/cpu/conv/product.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

template <Product Kind>
struct FloatArithmetic {
  static constexpr Product kKind = Kind;

  static HWY_INLINE Vec add_product(Vec sum, Vec a, Vec b) { return hn::MulAdd(a, b, sum); }

  // Assembly holds the order that needs the fewest registers.
  static HWY_INLINE Vec add_triple(Vec sum, const float& a0, const float& a1, const float& a2,
                                   Vec b0, Vec b1, Vec b2) {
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
};

// The largest power of two not above x, which is 0 for 0, and at most 2^126.
HWY_INLINE Vec power_below(Vec x) {
  const Vec power = hn::And(x, splat(std::numeric_limits<float>::infinity()));
  return hn::Min(power, splat(0x1p126F));
}

// 1 / power, and finite for 0.
HWY_INLINE Vec inverse_power(Vec power) {
  return hn::BitCast(kFloats, hn::Set(kInts, 0x7F000000) - hn::BitCast(kInts, power));
}

// The larger of `peak`, which is not negative, and the magnitude of x.
HWY_INLINE Vec raise(Vec peak, Vec x) {
#if HWY_TARGET == HWY_AVX3
  constexpr int kLargerMagnitude = 0b1011;
  return {_mm512_range_ps(peak.raw, x.raw, kLargerMagnitude)};
#else
  return hn::Max(peak, hn::Abs(x));
#endif
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
