#pragma once

#include <optional>

#include "core/view.h"
#include "graph/op.h"

// The arithmetic of dimension orders and strides.
namespace lamina {

// A tensor's axes from the outermost in memory to the innermost.
using Order = std::vector<int>;

Order dense_order(int rank);
Order channels_last_order(int rank, int channel_axis);
Order inverse(const Order& order);

// A view with no gaps.
View packed_view(const TensorType& type, const Order& order);

// The number of elements in memory, which a broadcast view repeats.
int64_t stored_size(const View& view);

Order order_of(const View& view);
bool follows(const View& view, const Order& order);

// Whether both put every element at the same distance from the first.
bool same_layout(const View& a, const View& b);

View transposed(const View& view, const Order& order);

// Empty if no strides give these elements the new shape.
std::optional<View> reshaped(const View& view, const Shape& shape);

// For a Reshape or Transpose: the view of its input that makes `output` the view of its output.
std::optional<View> input_view(const Op& op, const Shape& input, const View& output);

}  // namespace lamina
