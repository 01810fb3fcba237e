// The vector type of the instruction set being compiled, and small helpers on it.
// Like every -inl.h file, this is included once for each instruction set.
#if defined(LAMINA_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_SIMD_INL_H
#undef LAMINA_CPU_SIMD_INL_H
#else
#define LAMINA_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <utility>

#include "graph/ops/elementwise.h"

// Register tiles are arrays of vectors, which stay in registers only if their loops are unrolled.
#define LAMINA_UNROLL _Pragma("GCC unroll 32")

// For a lambda that handles vectors, which must not outlive inlining.
#define LAMINA_INLINE __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;  // on NEON, `Vec{}` is not zero
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;

// Calls body(i) for each i below Count. Unlike an unrolled loop, this is flat early enough for the
// compiler to keep a large array in registers across other loops.
template <int Count, class Body>
HWY_INLINE void unroll(const Body& body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) LAMINA_INLINE {
    (body(std::integral_constant<int, Index>()), ...);
  }(std::make_integer_sequence<int, Count>());
}

HWY_INLINE Vec zero() { return hn::Zero(kFloats); }
HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }

// These two touch only the first `count` floats, or all lanes if there are more. The rest load as
// 0.
HWY_INLINE Vec load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
  std::array<float, kLanes> lanes{};
  for (int64_t lane = 0; lane < kLanes - 1; ++lane) lanes[lane] = lane < count ? from[lane] : 0;
  return load(lanes.data());
#endif
}

HWY_INLINE void store(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) {
    store(value, to);
    return;
  }
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#else
  std::array<float, kLanes> lanes{};
  store(value, lanes.data());
  for (int64_t lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) to[lane] = lanes[lane];
  }
#endif
}

HWY_INLINE float sum_of_lanes(Vec value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// Passes a NaN in `value` through, which x86 does only for the second operand.
HWY_INLINE Vec clamp(Vec value, Vec low, Vec high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(high, hn::Max(low, value));
#else
  const Vec raised = hn::IfThenElse(value < low, low, value);
  return hn::IfThenElse(raised > high, high, raised);
#endif
}

// Splits an activation into a clamp, cheap enough for any inner loop, and a rest for `activate`.
struct SplitActivation {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Activation rest;

  SplitActivation() = default;
  explicit SplitActivation(const Activation& activation) {
    if (activation.kind == Activation::Kind::relu) {
      low = 0;
    } else if (activation.kind == Activation::Kind::clip) {
      low = activation.alpha;
      high = activation.beta;
    } else {
      rest = activation;
    }
  }
};

// Applies the activation to `rows` runs of `count` floats. `to` may be `from`.
void activate(const Activation& activation, const float* from, int64_t from_pitch, float* to,
              int64_t to_pitch, int64_t rows, int64_t count);

// e^x, within two ulps. Results below the smallest normal float are 0.
HWY_INLINE Vec exponential(Vec x) {
  const hn::RebindToSigned<Floats> ints;
  constexpr float kRounder = 12583038.0F;  // 1.5 * 2^23 + 126: leaves n + 126 in the low bits
  const Vec bounded = clamp(x, splat(-87.5F), splat(89.0F));
  const Vec shifted = hn::MulAdd(bounded, splat(1.44269504F), splat(kRounder));
  const Vec n = shifted - splat(kRounder);
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), bounded));
  Vec twice = splat(2.0F / 720);  // 2 e^r, so that the other factor stays finite
  LAMINA_UNROLL for (const float term : {2.0F / 120, 2.0F / 24, 2.0F / 6, 1.0F, 2.0F, 2.0F}) {
    twice = hn::MulAdd(twice, r, splat(term));
  }
  return twice * hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(ints, shifted)));
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
