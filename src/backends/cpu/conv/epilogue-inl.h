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

// The out-of-line rest of `finish`, for a strip that does not fill its vector.
void finish_partial(const Target& target, const float* sums, int64_t count, int64_t pixel,
                    int64_t step);

// Sends `count` (at most Most) vectors to pixels `step` apart. value(i, bias) gives the i-th with
// the bias added, so that the caller's scaling shares an instruction with it.
template <int Most, class Value>
HWY_INLINE void finish(const Target& target, int64_t count, int64_t pixel, int64_t step,
                       const Value& value) {
  const Vec bias = load(target.bias);
  if (HWY_UNLIKELY(target.count < kLanes)) {
    std::array<float, Most * kLanes> sums;
    LAMINA_UNROLL for (int i = 0; i < Most; ++i) store(value(i, bias), &sums[i * kLanes]);
    finish_partial(target, sums.data(), count, pixel, step);
    return;
  }
  const Vec low = splat(target.low);
  const Vec high = splat(target.high);
  float* out = target.out + pixel * target.pitch;
  const int64_t out_step = step * target.pitch;
  if (target.addend == nullptr) {
    LAMINA_UNROLL for (int i = 0; i < Most; ++i, out += out_step) {
      if (i == count) break;
      store(clamp(value(i, bias), low, high), out);
    }
  } else {
    const float* addend = target.addend + pixel * target.addend_pitch;
    const int64_t addend_step = step * target.addend_pitch;
    LAMINA_UNROLL for (int i = 0; i < Most; ++i, out += out_step, addend += addend_step) {
      if (i == count) break;
      store(clamp(value(i, bias) + load(addend), low, high), out);
    }
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
