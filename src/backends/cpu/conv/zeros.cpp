#include "backends/cpu/conv/zeros.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/zeros.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

constexpr hn::RebindToSigned<Floats> kInts;

int64_t find_live(const float* data, int64_t pitch, int64_t rows, int64_t depth, LiveBits& live) {
  int64_t count = 0;
  for (int64_t k = 0; k < depth; k += kLanes) {
    Vec bits = zero();
    unroll<kMaxPickingRows>([&](int row) LAMINA_INLINE {
      bits = hn::Or(bits, load(data + std::min<int64_t>(row, rows - 1) * pitch + k, depth - k));
    });
    // Compared as integers, so that NaN is live.
    const uint16_t word = hn::Ne(hn::BitCast(kInts, hn::Abs(bits)), hn::Zero(kInts)).raw;
    live[k / kLanes] = word;
    count += std::popcount(word);
  }
  return count;
}

void keep_live(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
               int64_t depth, const LiveBits& live, const float* gains, float* kept_gains,
               int32_t* picks) {
  constexpr int kVectorBytesLog2 = 6;
  int64_t kept = 0;
  for (int32_t k = 0; k < depth; k += kLanes) {
    const uint16_t word = live[k / kLanes];
    // Merging into a known vector avoids a false dependency on Zen.
    const auto all = hn::Iota(kInts, k);
    const hn::Vec<decltype(kInts)> entries{_mm512_mask_compress_epi32(all.raw, word, all.raw)};
    const auto keep = [&](const float* row, float* out) LAMINA_INLINE {
      store(Vec{_mm512_permutexvar_ps(entries.raw, load(row + k, depth - k).raw)}, out + kept);
    };
    hn::StoreU(hn::ShiftLeft<kVectorBytesLog2>(entries), kInts, picks + kept);
    keep(gains, kept_gains);
    unroll<kMaxPickingRows>([&](int row) LAMINA_INLINE {
      if (row < rows) keep(from + row * from_pitch, to + row * to_pitch);
    });
    kept += std::popcount(word);
  }
  hn::StoreU(hn::Zero(kInts), kInts, picks + kept);
  store(zero(), kept_gains + kept);
  for (int64_t row = 0; row < rows; ++row) store(zero(), to + row * to_pitch + kept);
}

const ZeroRoutines* routines() {
  static constexpr ZeroRoutines kRoutines{find_live, keep_live};
  return &kRoutines;
}

#else

const ZeroRoutines* routines() { return nullptr; }

#endif

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(routines);

const ZeroRoutines* zero_routines() { return HWY_DYNAMIC_DISPATCH(routines)(); }

}  // namespace lamina::cpu
#endif
