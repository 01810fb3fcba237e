// Vectors of floats from bytes and back, and their bits as integers.
#if defined(LAMINA_CPU_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_BYTES_INL_H
#undef LAMINA_CPU_BYTES_INL_H
#else
#define LAMINA_CPU_BYTES_INL_H
#endif

#include <cstring>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Floats> kInts;
inline constexpr hn::Rebind<uint8_t, Floats> kLaneBytes;  // one for each float
using Ints = hn::Vec<decltype(kInts)>;

HWY_INLINE Ints as_ints(Vec bits) { return hn::BitCast(kInts, bits); }
HWY_INLINE Vec as_floats(Ints bits) { return hn::BitCast(kFloats, bits); }

// Touches only the first `count` bytes, if the vector has more. The rest load as 0.
template <class Tag>
HWY_INLINE auto load_bytes(Tag tag, const uint8_t* from, int64_t count) {
  constexpr int64_t kSize = hn::MaxLanes(Tag());
  if (HWY_LIKELY(count >= kSize)) return hn::LoadU(tag, from);
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
#else
  std::array<uint8_t, kSize> bytes{};
  std::memcpy(bytes.data(), from, std::clamp<int64_t>(count, 0, kSize));
  return hn::LoadU(tag, bytes.data());
#endif
}

HWY_INLINE Ints load_widened(const uint8_t* from, int64_t count) {
  return hn::PromoteTo(kInts, load_bytes(kLaneBytes, from, count));
}

HWY_INLINE Vec load(const uint8_t* from, int64_t count = kLanes) {
  return hn::ConvertTo(kFloats, load_widened(from, count));
}

// For kernels that take either type. Only bytes have a zero point.
HWY_INLINE Vec load_real(const float* from, int64_t count, Vec) { return load(from, count); }
HWY_INLINE Vec load_real(const uint8_t* from, int64_t count, Vec zero_point) {
  return load(from, count) - zero_point;
}

// A clamp that turns NaN into `low`.
HWY_INLINE Vec bound(Vec value, Vec low, Vec high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(hn::Max(value, low), high);
#else
  return hn::Min(hn::IfThenElse(value > low, value, low), high);
#endif
}

// Rounds values in 0..255 to the nearest, with ties to even.
HWY_INLINE void store(Vec value, uint8_t* to, int64_t count = kLanes) {
#if HWY_TARGET == HWY_AVX3
  const hn::Vec128<uint8_t> bytes{
      _mm512_maskz_cvtepi32_epi8(-1, _mm512_maskz_cvtps_epi32(-1, value.raw))};
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kLaneBytes, to);
  hn::BlendedStore(bytes, hn::FirstN(kLaneBytes, count), kLaneBytes, to);
#else
  const auto bytes = hn::DemoteTo(kLaneBytes, hn::NearestInt(value));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kLaneBytes, to);
  std::array<uint8_t, kLanes> lanes{};
  hn::StoreU(bytes, kLaneBytes, lanes.data());
  std::memcpy(to, lanes.data(), std::clamp<int64_t>(count, 0, kLanes));
#endif
}

// These move a whole vector of elements, or the first `count`, without converting them.
HWY_INLINE Vec load_bits(const float* from, int64_t count) { return load(from, count); }
HWY_INLINE void store_bits(Vec bits, float* to) { store(bits, to); }
#if HWY_TARGET == HWY_SCALAR
HWY_INLINE Vec load_bits(const uint8_t* from, int64_t count) {
  float bits = 0;
  std::memcpy(&bits, from, std::clamp<int64_t>(count, 0, sizeof bits));
  return splat(bits);
}
HWY_INLINE void store_bits(Vec bits, uint8_t* to) { std::memcpy(to, &bits, sizeof bits); }
#else
inline constexpr hn::Repartition<uint8_t, Floats> kBytes;
HWY_INLINE Vec load_bits(const uint8_t* from, int64_t count) {
  return hn::BitCast(kFloats, load_bytes(kBytes, from, count));
}
HWY_INLINE void store_bits(Vec bits, uint8_t* to) {
  hn::StoreU(hn::BitCast(kBytes, bits), kBytes, to);
}

// Sees each word as two int16, and gives the sum of their two products.
HWY_INLINE Ints pair_products(Ints a, Ints b) {
  const hn::Repartition<int16_t, Floats> halves;
  Ints more = hn::Zero(kInts);
  const Ints sums = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(halves, a),
                                                  hn::BitCast(halves, b), hn::Zero(kInts), more);
  return hn::RearrangeToOddPlusEven(sums, more);
}
#endif

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
