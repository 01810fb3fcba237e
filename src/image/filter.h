#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace lamina {

// The first two are Pillow's, which widen as an axis shrinks to prevent aliasing. The rest are
// OpenCV's, of which only `area` does.
enum class Interpolation : uint8_t { bilinear, bicubic, nearest, linear, cubic, area, lanczos4 };

inline constexpr std::array kInterpolationNames{"bilinear",       "bicubic",      "opencv-nearest",
                                                "opencv-linear",  "opencv-cubic", "opencv-area",
                                                "opencv-lanczos4"};

inline const char* name_of(Interpolation interpolation) {
  return kInterpolationNames[static_cast<size_t>(interpolation)];
}

// The most that leaves room in 32 bits for a byte, a sign and the overshoot of a cubic.
inline constexpr int kWeightBits = 22;

// One resized pixel, as a weighted sum of neighbouring pixels along one axis.
struct Filter {
  int64_t first = 0;
  std::vector<int32_t> weights;  // fixed point, with kWeightBits after the point
};

// The filters of `count` pixels from `first` on, where an axis goes from `from` pixels to `to`.
std::vector<Filter> make_filters(int64_t from, int64_t to, int64_t first, int64_t count,
                                 Interpolation interpolation);

}  // namespace lamina
