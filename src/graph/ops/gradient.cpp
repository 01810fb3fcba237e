#include "graph/ops/gradient.h"

#include "core/error.h"

namespace lamina {
namespace {

void check_gradient(const Operands& in, size_t index, const TensorType& output) {
  in.floats(index, "gradient");
  in.check_optional(index, "gradient", output.shape);
}

TensorType check_normalize(const Normalize& forward, const Operands& in) {
  using Kind = Activation::Kind;
  const Kind kind = forward.activation.kind;
  if (kind != Kind::identity && kind != Kind::relu && kind != Kind::clip) {
    fail("the activation is {}, expected relu, clip or none", to_string(kind));
  }
  check_gradient(in, kResidual, in[kData]);
  return forward.infer(in);
}

}  // namespace

TensorType WeightGradient::infer(const Operands& in) const {
  const Shape& x = in.floats(0, "input", 4);
  const int64_t filters = in.floats(1, "gradient", 4)[1];
  const TensorType weights{
      DType::f32,
      {filters, x[1] / std::max<int64_t>(groups, 1), window.kernel[0], window.kernel[1]}};
  check_gradient(in, 1, Conv{window, groups}.infer(Operands({in[0], weights})));
  return weights;
}

int64_t WeightGradient::flops(const Operands& in, const TensorType& out) const {
  return Conv{window, groups}.flops(Operands({in[0], out}), in[1]);
}

TensorType ActivationGradient::infer(const Operands& in) const {
  check_gradient(in, 1, in[0]);
  return {DType::f32, in.floats(0, "input")};
}

int64_t ActivationGradient::flops(const Operands&, const TensorType& out) const {
  return out.size();
}

TensorType PoolGradient::infer(const Operands& in) const {
  const Shape& dy = in.floats(1, "gradient", 4);
  const TensorType x{DType::f32, {dy[0], dy[1], size[0], size[1]}};
  if (pool.kind == Pool::Kind::max) in.floats(0, "input");
  in.check_optional(0, "input", x.shape);
  check_gradient(in, 1, pool.infer(Operands({x})));
  return x;
}

int64_t PoolGradient::flops(const Operands& in, const TensorType& out) const {
  return pool.flops(Operands({out}), in[1]);
}

TensorType LrnGradient::infer(const Operands& in) const {
  check_gradient(in, 1, lrn.infer(in));
  return in[0];
}

int64_t LrnGradient::flops(const Operands& in, const TensorType& out) const {
  return 2 * lrn.flops(in, out);
}

std::vector<TensorType> NormalizeSums::infer(const Operands& in) const {
  check_normalize(forward, in);
  return Moments{}.infer(in);
}

int64_t NormalizeSums::flops(const Operands& in, const TensorType&) const {
  return 2 * in[0].size();
}

TensorType NormalizeGradient::infer(const Operands& in) const {
  TensorType type = check_normalize(forward, in);
  if (in.has(kScaleGradient) != in.has(kShiftGradient)) fail("one of the two sums is missing");
  in.check_optional(kScaleGradient, "scale's gradient", {type.shape[1]});
  in.check_optional(kShiftGradient, "shift's gradient", {type.shape[1]});
  return type;
}

int64_t NormalizeGradient::flops(const Operands& in, const TensorType& out) const {
  return (in.has(kScaleGradient) ? 4 : 1) * out.size();
}

TensorType ScatterAdd::infer(const Operands& in) const {
  Shape shape = in.floats(0, "gradient");
  check_axis(axis, in[0].rank());
  if (in[1] != TensorType{DType::i64, {shape[axis]}}) {
    fail("the indices are {} {}, expected int64 {}", to_string(in[1].dtype), to_string(in[1].shape),
         shape[axis]);
  }
  shape[axis] = size;
  return {DType::f32, shape};
}

int64_t ScatterAdd::flops(const Operands& in, const TensorType&) const { return in[0].size(); }

}  // namespace lamina
