#pragma once

#include "lamina/tensor.h"

namespace lamina {

using Strides = std::vector<int64_t>;  // in elements

// Where a tensor's elements lie in memory. Shapes stay logical (NCHW for pictures), so
// channels-last order, a slice and a part of a concatenation differ only in their strides.
// The stride of a dimension of size 1 means nothing.
struct View : TensorType {
  Strides strides;
};

View dense_view(const TensorType& type);

// An NCHW tensor stored as NHWC, with `pitch` elements from one pixel to the next.
View channels_last_view(const TensorType& type, int64_t pitch);

// Sees the axes before `axis` and after it as one list of evenly spaced rows, each a contiguous run
// along `axis`. Returns the distance between rows, or 0 if the view is not laid out so.
// For NCHW and axis 1, that is channels-last order and its pitch.
int64_t row_pitch(const View& view, int axis);

bool is_dense(const View& view);

// NumPy's broadcasting. Throws if the shapes do not agree.
Shape broadcast(const Shape& a, const Shape& b);

// The strides that read `view` as if it had the larger `shape`.
Strides broadcast_strides(const View& view, const Shape& shape);

}  // namespace lamina
