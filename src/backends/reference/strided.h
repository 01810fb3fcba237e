#pragma once

#include <array>

#include "core/view.h"

namespace lamina::reference {

// Calls `body(index, offsets)` for each element of `shape` in row-major order, with the element's
// offset under each list of strides.
template <size_t kCount, class Body>
void for_each_element(const Shape& shape, const std::array<Strides, kCount>& strides,
                      const Body& body) {
  Shape position(shape.size(), 0);
  std::array<int64_t, kCount> offsets{};
  const int64_t size = element_count(shape);
  for (int64_t index = 0; index < size; ++index) {
    body(index, offsets);
    for (size_t axis = shape.size(); axis-- > 0;) {
      const bool carry = ++position[axis] == shape[axis];
      const int64_t step = carry ? 1 - shape[axis] : 1;
      for (size_t list = 0; list < kCount; ++list) offsets[list] += step * strides[list][axis];
      if (!carry) break;
      position[axis] = 0;
    }
  }
}

// The strides that read a dense tensor as if it had the larger `shape`.
inline Strides stretch(const Tensor& tensor, const Shape& shape) {
  return broadcast_strides(dense_view(tensor.type()), shape);
}

// Copies the elements of a view, whose first is at `first`, to and from a dense tensor.
Tensor gather(const View& view, const std::byte* first);
void scatter(const Tensor& tensor, const View& view, std::byte* first);

}  // namespace lamina::reference
