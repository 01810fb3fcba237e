// The last stage of every convolution kernel.
#if defined(LAMINA_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_EPILOGUE_INL_H
#undef LAMINA_CPU_EPILOGUE_INL_H
#else
#define LAMINA_CPU_EPILOGUE_INL_H
#endif

#include "backends/cpu/bytes-inl.h"
#include "backends/cpu/conv/target.h"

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

HWY_INLINE Vec round_sum(const Requantization& form, Vec sum) {
  return hn::MulAdd(clamp(hn::Round(sum), splat(form.low), splat(form.high)), splat(form.scale),
                    splat(form.offset));
}

// The rest of `finish_quantized`, for any mix of types and any count of lanes.
HWY_INLINE void finish_any(const Target& target, const float* sums, int64_t count, int64_t pixel,
                           int64_t step) {
  const Requantization& form = *target.form;
  for (int64_t i = 0; i < count; ++i, pixel += step) {
    Vec sum = load(sums + i * kLanes);
    if (form.rounds) sum = round_sum(form, sum);
    if (target.addend != nullptr) {
      const int64_t place = pixel * target.addend_pitch;
      const Vec addend =
          form.byte_addend
              ? load(reinterpret_cast<const uint8_t*>(target.addend) + place, target.count)
              : load(target.addend + place, target.count);
      sum = hn::MulAdd(addend, splat(form.addend_scale), sum);
    }
    if (form.byte_out) {
      store(bound(sum, splat(target.low), splat(target.high)),
            reinterpret_cast<uint8_t*>(target.out) + pixel * target.pitch, target.count);
    } else {
      store(clamp(sum, splat(target.low), splat(target.high)), target.out + pixel * target.pitch,
            target.count);
    }
  }
}

// `finish` for a convolution that may be quantised.
template <int Most, class Value>
HWY_INLINE void finish_quantized(const Target& target, int64_t count, int64_t pixel, int64_t step,
                                 const Value& value) {
  const Requantization& form = *target.form;
  const Vec bias = load(target.bias);
  const bool adds = target.addend != nullptr;
  if (HWY_UNLIKELY(target.count < kLanes || !form.byte_out ||
                   (adds ? !form.byte_addend : form.rounds))) {
    std::array<float, Most * kLanes> sums;
    unroll<Most>([&](int i) LAMINA_INLINE { store(value(i, bias), &sums[i * kLanes]); });
    finish_any(target, sums.data(), count, pixel, step);
    return;
  }
  const Vec low = splat(target.low);
  const Vec high = splat(target.high);
  uint8_t* const out = reinterpret_cast<uint8_t*>(target.out) + pixel * target.pitch;
  const int64_t out_step = step * target.pitch;
  const auto send = [&](const auto& result) LAMINA_INLINE {
    unroll<Most>([&](int i) LAMINA_INLINE {
      if (i < count) store(bound(result(i), low, high), out + i * out_step);
    });
  };
  if (!adds) return send([&](int i) LAMINA_INLINE { return value(i, bias); });
  const Requantization local = form;  // which no store of a byte can change
  const auto* addend =
      reinterpret_cast<const uint8_t*>(target.addend) + pixel * target.addend_pitch;
  const int64_t addend_step = step * target.addend_pitch;
  const auto add = [&](int i, Vec sum) LAMINA_INLINE {
    return hn::MulAdd(load(addend + i * addend_step), splat(local.addend_scale), sum);
  };
  if (local.rounds) {
    send([&](int i) LAMINA_INLINE { return add(i, round_sum(local, value(i, bias))); });
  } else {
    send([&](int i) LAMINA_INLINE { return add(i, value(i, bias)); });
  }
}

// The one or the other.
template <bool Quantized, int Most, class Value>
HWY_INLINE void finish_as(const Target& target, int64_t count, int64_t pixel, int64_t step,
                          const Value& value) {
  if constexpr (Quantized) {
    finish_quantized<Most>(target, count, pixel, step, value);
  } else {
    finish<Most>(target, count, pixel, step, value);
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
