#include "graph/ops/movement.h"

#include <numeric>

#include "core/error.h"
#include "core/view.h"

namespace lamina {

TensorType Reshape::infer(const Operands& in) const {
  if (element_count(shape) != in[0].size()) {
    fail("cannot reshape {} to {}", to_string(in[0].shape), to_string(shape));
  }
  return {in[0].dtype, shape};
}

TensorType Transpose::infer(const Operands& in) const {
  std::vector<int> axes(in[0].shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    fail("the order must name each of the {} axes once", axes.size());
  }
  TensorType type{in[0].dtype, {}};
  for (const int axis : order) type.shape.push_back(in[0].shape[axis]);
  return type;
}

TensorType Slice::infer(const Operands& in) const {
  TensorType type = in[0];
  check_axis(axis, type.rank());
  const auto inside = [&](int64_t cell) { return cell >= 0 && cell < type.shape[axis]; };
  int64_t last = 0;
  const bool fits = count > 0 && !__builtin_mul_overflow(count - 1, step, &last) &&
                    !__builtin_add_overflow(last, start, &last) && inside(start) && inside(last);
  if (step == 0 || (count != 0 && !fits)) {
    fail("{} cells from {} in steps of {} do not fit axis {} of {}", count, start, step, axis,
         to_string(type.shape));
  }
  type.shape[axis] = count;
  return type;
}

TensorType Broadcast::infer(const Operands& in) const {
  if (broadcast(in[0].shape, shape) != shape) {
    fail("cannot broadcast {} to {}", to_string(in[0].shape), to_string(shape));
  }
  return {in[0].dtype, shape};
}

TensorType Concat::infer(const Operands& in) const {
  TensorType type = in[0];
  check_axis(axis, type.rank());
  for (size_t index = 1; index < in.size(); ++index) {
    TensorType part = in[index];
    if (part.rank() == type.rank()) part.shape[axis] = type.shape[axis];
    if (part != type) {
      fail("cannot join {} {} and {} {} along axis {}", to_string(type.dtype),
           to_string(in[0].shape), to_string(part.dtype), to_string(in[index].shape), axis);
    }
    type.shape[axis] += in[index].shape[axis];
    element_count(type.shape);
  }
  return type;
}

TensorType Pad::infer(const Operands& in) const {
  TensorType type = in[0];
  if (before.size() != type.shape.size() || after.size() != type.shape.size()) {
    fail("the padding covers {} axes, expected {}", before.size(), type.rank());
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t added = element_count({before[axis]}) + element_count({after[axis]});
    if (added > 0 && type.shape[axis] == 0 && mode != Mode::constant) {
      fail("axis {} is empty, so it has no cell to pad with", axis);
    }
    type.shape[axis] += added;
  }
  return type;
}

TensorType Gather::infer(const Operands& in) const {
  TensorType type = in[0];
  check_axis(axis, type.rank());
  if (in[1].dtype != DType::i64) fail("the indices are {}, expected int64", to_string(in[1].dtype));
  const auto place = type.shape.erase(type.shape.begin() + axis);
  type.shape.insert(place, in[1].shape.begin(), in[1].shape.end());
  return type;
}

}  // namespace lamina
