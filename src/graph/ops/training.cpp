#include "graph/ops/training.h"

#include "core/error.h"

namespace lamina {
namespace {

// The shape of what has one value for each channel of the data.
Shape per_channel(const Operands& in) {
  const Shape& shape = in.floats(kData, "input");
  if (shape.size() < 2) {
    fail("the input has shape {}, expected channels on axis 1", to_string(shape));
  }
  return {shape[1]};
}

void check_operands(const Operands& in, size_t mean, size_t variance) {
  const Shape channels = per_channel(in);
  in.check_optional(kWeights, "scale", channels);
  in.check_optional(kBias, "shift", channels);
  in.check_optional(mean, "mean", channels);
  in.check_optional(variance, "variance", channels);
  if (!in.has(mean) || !in.has(variance)) fail("the mean or the variance is missing");
}

}  // namespace

TensorType BatchNorm::infer(const Operands& in) const {
  check_operands(in, kRunningMean, kRunningVariance);
  in.check_optional(kCount, "count", {1});
  return in[kData];
}

int64_t BatchNorm::flops(const Operands&, const TensorType& out) const {
  return (by_batch ? 6 : 2) * out.size();
}

std::vector<TensorType> Moments::infer(const Operands& in) const {
  const TensorType type{DType::f32, per_channel(in)};
  return {type, type};
}

int64_t Moments::flops(const Operands& in, const TensorType&) const { return 2 * in[0].size(); }

TensorType Normalize::infer(const Operands& in) const {
  check_operands(in, kMean, kVariance);
  if (!in.has(kScale) || !in.has(kShift)) fail("the scale or the shift is missing");
  in.check_optional(kResidual, "residual", in[kData].shape);
  return in[kData];
}

int64_t Normalize::flops(const Operands&, const TensorType& out) const { return 2 * out.size(); }

TensorType Dropout::infer(const Operands& in) const {
  if (!in.has(1)) return in[0];
  if (!(ratio >= 0 && ratio < 1)) fail("the ratio is {}, expected 0 or more, and below 1", ratio);
  if (in[1] != TensorType{DType::i32, {2}}) fail("the seed is not two int32 numbers");
  return {DType::f32, in.floats(0, "input")};
}

int64_t Dropout::flops(const Operands& in, const TensorType& out) const {
  return in.has(1) ? out.size() : 0;
}

}  // namespace lamina
