#pragma once

#include <cstdint>
#include <vector>

namespace lamina {

enum class Interpolation : uint8_t { bilinear, bicubic };

// The most that leaves room in 32 bits for a byte, a sign and the overshoot of a cubic.
inline constexpr int kWeightBits = 22;

// One resized pixel, as a weighted sum of neighbouring pixels along one axis.
struct Filter {
  int64_t first = 0;
  std::vector<int32_t> weights;  // fixed point, with kWeightBits after the point
};

// The filters of `count` pixels from `first` on, where an axis goes from `from` pixels to `to`.
// They widen as the axis shrinks, which prevents aliasing.
std::vector<Filter> make_filters(int64_t from, int64_t to, int64_t first, int64_t count,
                                 Interpolation interpolation);

}  // namespace lamina
