#include "graph/ops/reduction.h"

#include "core/error.h"

namespace lamina {

TensorType Reduce::infer(const Operands& in) const {
  TensorType type = in[0];
  for (const int axis : axes) {
    check_axis(axis, type.rank());
    type.shape[axis] = 1;
  }
  return type;
}

int64_t Reduce::flops(const Operands& in, const TensorType&) const { return in[0].size(); }

TensorType Softmax::infer(const Operands& in) const {
  check_axis(axis, in[0].rank());
  if (!is_floating(in[0].dtype)) fail("the input is {}, expected floats", to_string(in[0].dtype));
  return in[0];
}

int64_t Softmax::flops(const Operands&, const TensorType& out) const { return 5 * out.size(); }

TensorType LayerNorm::infer(const Operands& in) const {
  check_axis(axis, in[0].rank());
  const Shape& x = in.floats(0, "input");
  in.check_optional(1, "scale", {x[axis]});
  in.check_optional(2, "shift", {x[axis]});
  return in[0];
}

int64_t LayerNorm::flops(const Operands&, const TensorType& out) const { return 8 * out.size(); }

}  // namespace lamina
