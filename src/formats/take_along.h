#pragma once

#include "core/view.h"
#include "graph/graph.h"

namespace lamina {

// A deferred int64 tensor in which each element is the sum of its coordinates times `strides`.
Tensor offset_table(const Shape& shape, const Strides& strides);

// index times stride, for an axis of `size` cells. A look-up does it, since that also counts
// negative indices from the end and refuses those outside the axis.
template <class Builder>
ValueId offsets_of(Builder& builder, ValueId indices, int64_t size, int64_t stride) {
  return builder.add(Gather{0}, {builder.constant(offset_table({size}, {stride})), indices});
}

// For each int64 index, the element of `x` at the index's own place, but for `axis`, where it says.
template <class Builder>
ValueId take_along(Builder& builder, ValueId x, ValueId indices, int axis) {
  const Shape shape = builder.shape(x);
  Strides strides = dense_view({DType::f32, shape}).strides;
  const ValueId along = offsets_of(builder, indices, shape[axis], strides[axis]);
  strides[axis] = 0;
  const ValueId across = builder.constant(offset_table(builder.shape(indices), strides));
  const ValueId cells = builder.add(Binary{Binary::Kind::add}, {along, across});
  return builder.add(Gather{0}, {builder.reshape(x, {element_count(shape)}), cells});
}

}  // namespace lamina
