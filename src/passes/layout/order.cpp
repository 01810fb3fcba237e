#include "passes/layout/order.h"

#include <cstdlib>
#include <numeric>

namespace lamina {

Order dense_order(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last_order(int rank, int channel_axis) {
  Order order = dense_order(rank);
  std::rotate(order.begin() + channel_axis, order.begin() + channel_axis + 1, order.end());
  return order;
}

Order inverse(const Order& order) {
  Order result(order.size());
  for (int place = 0; place < std::ssize(order); ++place) result[order[place]] = place;
  return result;
}

View packed_view(const TensorType& type, const Order& order) {
  View view{type, Strides(order.size())};
  int64_t stride = 1;
  for (size_t place = order.size(); place-- > 0;) {
    view.strides[order[place]] = stride;
    stride *= type.shape[order[place]];
  }
  return view;
}

int64_t stored_size(const View& view) {
  int64_t size = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] != 0) size *= view.shape[axis];
  }
  return size;
}

Order order_of(const View& view) {
  Order order = dense_order(view.rank());
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::abs(view.strides[a]) > std::abs(view.strides[b]);
  });
  return order;
}

bool follows(const View& view, const Order& order) {
  int64_t outer = INT64_MAX;
  for (const int axis : order) {
    const int64_t stride = std::abs(view.strides[axis]);
    if (view.shape[axis] == 1 || stride == 0) continue;
    if (stride > outer) return false;
    outer = stride;
  }
  return true;
}

bool same_layout(const View& a, const View& b) {
  return a.dtype == b.dtype && a.shape == b.shape &&
         broadcast_strides(a, a.shape) == broadcast_strides(b, b.shape);
}

View transposed(const View& view, const Order& order) {
  View result{{view.dtype, {}}, {}};
  for (const int axis : order) {
    result.shape.push_back(view.shape[axis]);
    result.strides.push_back(view.strides[axis]);
  }
  return result;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  View result{{view.dtype, shape}, Strides(shape.size(), 1)};
  if (view.size() == 0) return result;
  // Working outwards, each new axis takes its cells from a run of evenly spaced elements, which
  // grows by one old axis whenever it is too short.
  int64_t run = 1;
  int64_t stride = 1;
  int old_axis = view.rank();
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    while (run % shape[axis] != 0) {
      if (view.shape[--old_axis] == 1) continue;
      if (run == 1) stride = view.strides[old_axis];
      if (view.strides[old_axis] != run * stride) return std::nullopt;
      run *= view.shape[old_axis];
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return result;
}

std::optional<View> input_view(const Op& op, const Shape& input, const View& output) {
  const auto* transpose = std::get_if<Transpose>(&op);
  if (transpose != nullptr) return transposed(output, inverse(transpose->order));
  return reshaped(output, input);
}

}  // namespace lamina
