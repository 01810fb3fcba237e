// The last stage of every convolution kernel.
#if defined(LAMINA_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_EPILOGUE_INL_H
#undef LAMINA_CPU_EPILOGUE_INL_H
#else
#define LAMINA_CPU_EPILOGUE_INL_H
#endif

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// The rest of `finish`, for a strip that does not fill its vector. It is inline because a call
// would make the compiler keep the caller's sums in memory.
HWY_INLINE void finish_partial(const Target& target, const float* sums, int64_t count,
                               int64_t pixel, int64_t step) {
  for (int64_t i = 0; i < count; ++i, pixel += step) {
    Vec sum = load(sums + i * kLanes);
    if (target.addend != nullptr)
      sum += load(target.addend + pixel * target.addend_pitch, target.count);
    store(clamp(sum, splat(target.low), splat(target.high)), target.out + pixel * target.pitch,
          target.count);
  }
}

// Sends `count` (at most Most) vectors to pixels `step` apart. value(i, bias) gives the i-th with
// the bias added, so that the caller's scaling shares an instruction with it.
template <int Most, class Value>
HWY_INLINE void finish(const Target& target, int64_t count, int64_t pixel, int64_t step,
                       const Value& value) {
  const Vec bias = load(target.bias);
  if (HWY_UNLIKELY(target.count < kLanes)) {
    std::array<float, Most * kLanes> sums;
    unroll<Most>([&](int i) LAMINA_INLINE { store(value(i, bias), &sums[i * kLanes]); });
    finish_partial(target, sums.data(), count, pixel, step);
    return;
  }
  const Vec low = splat(target.low);
  const Vec high = splat(target.high);
  float* out = target.out + pixel * target.pitch;
  const int64_t out_step = step * target.pitch;
  if (target.addend == nullptr) {
    unroll<Most>([&](int i) LAMINA_INLINE {
      if (i < count) store(clamp(value(i, bias), low, high), out + i * out_step);
    });
  } else {
    const float* addend = target.addend + pixel * target.addend_pitch;
    const int64_t addend_step = step * target.addend_pitch;
    unroll<Most>([&](int i) LAMINA_INLINE {
      if (i >= count) return;
      store(clamp(value(i, bias) + load(addend + i * addend_step), low, high), out + i * out_step);
    });
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
