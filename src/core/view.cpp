#include "core/view.h"

#include "core/error.h"

namespace lamina {

View dense_view(const TensorType& type) {
  Strides strides(type.shape.size(), 1);
  for (int axis = type.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * type.shape[axis];
  }
  return {type, strides};
}

View channels_last_view(const TensorType& type, int64_t pitch) {
  const int64_t row = type.shape.at(3) * pitch;
  return {type, {type.shape[2] * row, 1, row, pitch}};
}

int64_t row_pitch(const View& view, int axis) {
  const int64_t length = std::max<int64_t>(view.shape[axis], 1);
  if (length > 1 && view.strides[axis] != 1) return 0;
  int64_t pitch = length;
  int64_t rows = 1;
  for (int other = view.rank() - 1; other >= 0; --other) {
    if (other == axis || view.shape[other] <= 1) continue;
    if (rows == 1) pitch = view.strides[other];
    if (view.strides[other] != rows * pitch) return 0;
    rows *= view.shape[other];
  }
  return pitch >= length ? pitch : 0;
}

bool is_dense(const View& view) {
  return view.size() <= 1 || row_pitch(view, view.rank() - 1) == view.shape.back();
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& dim = result[a.size() - b.size() + axis];
    if (dim == 1) dim = b[axis];
    if (b[axis] != dim && b[axis] != 1) {
      fail("shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

Strides broadcast_strides(const View& view, const Shape& shape) {
  Strides strides(shape.size(), 0);
  const size_t skipped = shape.size() - view.shape.size();
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] != 1) strides[skipped + axis] = view.strides[axis];
  }
  return strides;
}

}  // namespace lamina
