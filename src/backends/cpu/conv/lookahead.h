#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/math.h"

namespace lamina::cpu {

inline constexpr int64_t kCacheLine = 64;

// Activations that a thread will soon need. The tiles of a product fetch them, two cache lines at
// each step, so that the wait for memory or for another core's cache hides behind arithmetic.
class Lookahead {
 public:
  static constexpr int64_t kStepBytes = 2 * kCacheLine;

  struct Walk {
    const char* next = nullptr;
    int64_t step = 0;
    const char* end = nullptr;
  };

  // Adds `rows` runs of `count` elements. Regions past the capacity are left to the hardware.
  void add(const void* data, int64_t pitch, int64_t rows, int64_t count, int64_t element_bytes) {
    if (rows <= 0 || size_ == regions_.size()) return;
    const auto* begin = static_cast<const char*>(data);
    const char* end = begin + rows * pitch * element_bytes;
    regions_[size_++] = pitch == count ? Region{{begin, kStepBytes, end}, 1}
                                       : Region{{begin, pitch * element_bytes, end},
                                                ceil_div(count * element_bytes, kStepBytes)};
  }

  // The walk to go on with. When nothing is left, it stands still on cached memory.
  Walk& walk() {
    if (walk_.next >= walk_.end) [[unlikely]] {
      walk_ = {reinterpret_cast<const char*>(this), 0, reinterpret_cast<const char*>(this + 1)};
      if (current_ < size_) {
        Region& region = regions_[current_];
        walk_ = region.walk;
        region.walk.next += kStepBytes;
        if (--region.walks == 0) ++current_;
      }
    }
    return walk_;
  }

  // For work other than a product.
  void fetch(int64_t steps) {
    Walk& now = walk();
    const char* next = now.next;
    for (; steps > 0 && now.step != 0; --steps, next += now.step) {
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(next + kCacheLine, 0, 2);
    }
    now.next = next;
  }

 private:
  // A region with gaps is walked from top to bottom, once for each step of its width.
  struct Region {
    Walk walk;
    int64_t walks;
  };

  Walk walk_;
  std::array<Region, 8> regions_;
  size_t size_ = 0;
  size_t current_ = 0;
};

}  // namespace lamina::cpu
