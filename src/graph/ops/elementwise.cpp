#include "graph/ops/elementwise.h"

#include <array>

#include "core/error.h"
#include "core/view.h"

namespace lamina {
namespace {

TensorType joint_type(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) {
    fail("the operands are {} and {}, expected one type", to_string(a.dtype), to_string(b.dtype));
  }
  return {a.dtype, broadcast(a.shape, b.shape)};
}

}  // namespace

std::string_view to_string(Activation::Kind kind) {
  static constexpr std::array kNames{"identity",  "relu",   "clip",         "leaky_relu", "elu",
                                     "sigmoid",   "silu",   "hard_sigmoid", "hard_swish", "gelu",
                                     "gelu_tanh", "tanh",   "softplus",     "mish",       "erf",
                                     "exp",       "log",    "sqrt",         "reciprocal", "power",
                                     "abs",       "negate", "floor",        "ceil",       "round"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view to_string(Binary::Kind kind) {
  static constexpr std::array kNames{"add",     "subtract", "multiply", "divide",
                                     "maximum", "minimum",  "power",    "prelu",
                                     "modulo",  "equal",    "less"};
  return kNames.at(static_cast<size_t>(kind));
}

TensorType Unary::infer(const Operands& in) const { return in[0]; }
int64_t Unary::flops(const Operands&, const TensorType& out) const { return out.size(); }

TensorType Binary::infer(const Operands& in) const {
  TensorType type = joint_type(in[0], in[1]);
  if (kind == Kind::equal || kind == Kind::less) type.dtype = DType::boolean;
  return type;
}
int64_t Binary::flops(const Operands&, const TensorType& out) const { return out.size(); }

TensorType Affine::infer(const Operands& in) const {
  const Shape& shape = in.floats(0, "input");
  for (const Shape& operand : {in.floats(1, "scale"), in.floats(2, "shift")}) {
    if (broadcast(shape, operand) != shape) {
      fail("an operand of shape {} is larger than the input, {}", to_string(operand),
           to_string(shape));
    }
  }
  return in[0];
}
int64_t Affine::flops(const Operands&, const TensorType& out) const { return 2 * out.size(); }

TensorType Select::infer(const Operands& in) const {
  if (in[0].dtype != DType::boolean) {
    fail("the condition is {}, expected bool", to_string(in[0].dtype));
  }
  const TensorType type = joint_type(in[1], in[2]);
  return {type.dtype, broadcast(in[0].shape, type.shape)};
}

}  // namespace lamina
