// What the gradients of activations share.
#if defined(LAMINA_CPU_SLOPES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_SLOPES_INL_H
#undef LAMINA_CPU_SLOPES_INL_H
#else
#define LAMINA_CPU_SLOPES_INL_H
#endif

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// dy, or exactly 0 where a clamp holds x.
HWY_INLINE Vec pass_clamp(Vec x, Vec dy, Vec low, Vec high) {
  return hn::IfThenZeroElse(hn::Or(x <= low, x >= high), dy);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
