#include "graph/ops/window.h"

#include <algorithm>

#include "core/error.h"
#include "core/limits.h"

namespace lamina {
namespace {

constexpr int64_t kMaxAttribute = int64_t{1} << 24;

void check_range(const Pair& values, std::string_view name, int64_t least) {
  for (const int64_t value : values) {
    if (value < least || value > kMaxAttribute) {
      fail("the {} is {}, expected {} to {}", name, value, least, kMaxAttribute);
    }
  }
}

}  // namespace

void Window::check() const {
  check_range(kernel, "kernel size", 1);
  check_range(strides, "stride", 1);
  check_range(dilations, "dilation", 1);
  check_range(pad_begin, "padding", 0);
  check_range(pad_end, "padding", 0);
}

int64_t Window::output_size(int axis, int64_t size) const {
  const int64_t padded = size + pad_begin[axis] + pad_end[axis];
  if (size == 0 || padded < extent(axis)) {
    fail("the window spans {} cells, but the input's {} is {} with padding", extent(axis),
         axis == 0 ? "height" : "width", padded);
  }
  const int64_t positions = (padded - extent(axis)) / strides[axis] + 1;
  if (std::max(size, positions) > kMaxFeatureSide) {
    fail("a side goes from {} to {} cells, expected at most {}", size, positions, kMaxFeatureSide);
  }
  return positions;
}

}  // namespace lamina
