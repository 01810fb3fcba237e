#pragma once

#include <array>
#include <cstdint>

namespace lamina {

using Pair = std::array<int64_t, 2>;  // height, width

// How a convolution or a pool slides over an NCHW picture.
struct Window {
  Pair kernel{1, 1};
  Pair strides{1, 1};
  Pair dilations{1, 1};
  Pair pad_begin{0, 0};
  Pair pad_end{0, 0};

  // Throws on a size, stride, dilation or padding out of range. Call it before any arithmetic.
  void check() const;

  int64_t taps() const { return kernel[0] * kernel[1]; }
  int64_t extent(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  bool is_padded() const { return pad_begin != Pair{0, 0} || pad_end != Pair{0, 0}; }

  // The number of positions on an axis of `size` cells. Throws if there is none.
  int64_t output_size(int axis, int64_t size) const;

  bool operator==(const Window&) const = default;
};

}  // namespace lamina
