// Vectors of uint8 that stand for real numbers.
#if defined(LAMINA_CPU_OPS_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_OPS_BYTES_INL_H
#undef LAMINA_CPU_OPS_BYTES_INL_H
#else
#define LAMINA_CPU_OPS_BYTES_INL_H
#endif

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

using Wholes = hn::RebindToSigned<Floats>;
inline constexpr Wholes kWholes;
inline constexpr hn::Rebind<uint8_t, Floats> kNarrow;  // as many bytes as a vector has floats

// Like `load` and `store`, these touch only the first `count` elements.
HWY_INLINE hn::Vec<Wholes> load_widened(const uint8_t* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::PromoteTo(kWholes, hn::LoadU(kNarrow, from));
  std::array<uint8_t, kLanes> lanes{};
  std::copy_n(from, count, lanes.data());
  return hn::PromoteTo(kWholes, hn::LoadU(kNarrow, lanes.data()));
}

// Rounds `steps`, adds the zero point and saturates. NaN becomes 0.
HWY_INLINE void store_steps(Vec steps, int32_t zero_point, uint8_t* to, int64_t count) {
  const Vec reach = splat(512);
  const Vec bounded = hn::Min(hn::IfThenElse(steps > hn::Neg(reach), steps, hn::Neg(reach)), reach);
  const auto bytes = hn::DemoteTo(kNarrow, hn::NearestInt(bounded) + hn::Set(kWholes, zero_point));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kNarrow, to);
  std::array<uint8_t, kLanes> lanes{};
  hn::StoreU(bytes, kNarrow, lanes.data());
  std::copy_n(lanes.data(), count, to);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
