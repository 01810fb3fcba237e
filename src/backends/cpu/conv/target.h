#pragma once

#include <cstdint>
#include <type_traits>

// All that the innermost kernels know of a convolution. They are slow to compile, so they include
// nothing of the graph.
namespace lamina::cpu {

inline constexpr int64_t kMaxLanes = 16;

// What a quantised convolution does between its sum and its clamp. If it `rounds`, the sum becomes
// clamp(round(sum), low, high) scale + offset. Then addend times addend_scale is added.
struct Requantization {
  bool byte_out = false;
  bool byte_addend = false;
  float addend_scale = 1;
  bool rounds = false;
  float low = 0;
  float high = 0;
  float scale = 1;
  float offset = 0;

  int64_t out_bytes() const { return byte_out ? 1 : 4; }
  int64_t addend_bytes() const { return byte_addend ? 1 : 4; }
};

template <class Float>
Float* bytes_after(Float* data, int64_t bytes) {
  using Byte = std::conditional_t<std::is_const_v<Float>, const char, char>;
  return reinterpret_cast<Float*>(reinterpret_cast<Byte*>(data) + bytes);
}

// Where one vector of output channels goes, and what happens to it on the way:
// out = clamp(sum scale + bias + addend, low, high).
struct Target {
  float* out;
  int64_t pitch;
  const float* addend;  // may be null
  int64_t addend_pitch;
  const float* bias;
  int64_t count;  // lanes that are real channels
  float low;
  float high;
  const Requantization* form;  // tells whether `out` and `addend` really point at bytes

  // Moves on by some channels of the same output.
  void advance(int64_t channels) {
    out = bytes_after(out, channels * form->out_bytes());
    bias += channels;
    if (addend != nullptr) addend = bytes_after(addend, channels * form->addend_bytes());
  }
};

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // The index-th of `pieces` nearly equal pieces.
  Range piece(int64_t index, int64_t pieces) const {
    return {begin + size() * index / pieces, begin + size() * (index + 1) / pieces};
  }
};

}  // namespace lamina::cpu
