#include "graph/ops/quantized.h"

#include <cmath>

#include "core/error.h"
#include "core/view.h"

namespace lamina {
namespace {

void check_scale(float scale) {
  if (!(scale > 0) || std::isinf(scale)) fail("the scale is {}, expected a positive number", scale);
}

void check(const Quantization& quantization, DType dtype = DType::u8) {
  check_scale(quantization.scale);
  const auto [lowest, highest] = stored_range(dtype);
  if (quantization.zero_point < lowest || quantization.zero_point > highest) {
    fail("the zero point is {}, expected {} to {}", quantization.zero_point, lowest, highest);
  }
}

void expect_dtype(const TensorType& type, DType dtype, std::string_view role) {
  if (type.dtype == dtype) return;
  fail("the {} is {}, expected {}", role, to_string(type.dtype), to_string(dtype));
}

// The first `count` operands, as the float op would get them.
Operands as_floats(const Operands& in, size_t count) {
  std::vector<std::optional<TensorType>> types(count);
  for (size_t index = 0; index < count; ++index) {
    if (in.has(index)) types[index] = {DType::f32, in[index].shape};
  }
  return Operands(std::move(types));
}

TensorType stored_as(const std::optional<Quantization>& output, TensorType type) {
  if (!output) return type;
  check(*output);
  return {DType::u8, std::move(type.shape)};
}

}  // namespace

Pair stored_range(DType dtype) {
  switch (dtype) {
    case DType::u8: return {0, UINT8_MAX};
    case DType::i8: return {INT8_MIN, INT8_MAX};
    case DType::u16: return {0, UINT16_MAX};
    case DType::i16: return {INT16_MIN, INT16_MAX};
    default:
      fail("the quantised type is {}, expected an integer of 8 or 16 bits", to_string(dtype));
  }
}

TensorType Quantize::infer(const Operands& in) const {
  check(output, dtype);
  return {dtype, in.floats(0, "input")};
}

TensorType Dequantize::infer(const Operands& in) const {
  const TensorType& x = in[0];
  x.dtype == DType::i32 ? check_scale(data.scale) : check(data, x.dtype);
  if (in.has(1) && broadcast(in.floats(1, "scale"), x.shape) != x.shape) {
    fail("the scales have shape {}, and the input {}", to_string(in[1].shape), to_string(x.shape));
  }
  return {DType::f32, x.shape};
}

TensorType QuantizedConv::infer(const Operands& in) const {
  const TensorType real = Conv{window, groups}.infer(as_floats(in, kWeightScales));
  expect_dtype(in[kData], DType::u8, "input");
  expect_dtype(in[kWeights], DType::i8, "weight tensor");
  in.check_optional(kBias, "bias", {real.shape[1]});
  in.floats(kWeightScales, "weight scale");
  in.check_optional(kWeightScales, "weight scale", {real.shape[1]});
  if (in.has(kResidual) && in[kResidual].dtype != DType::u8) in.floats(kResidual, "residual");
  for (const Quantization& each : {data, residual, before_residual.value_or(data)}) check(each);
  return stored_as(output, real);
}

int64_t QuantizedConv::flops(const Operands& in, const TensorType& out) const {
  return Conv{window, groups}.flops(in, out);
}

TensorType QuantizedPool::infer(const Operands& in) const {
  expect_dtype(in[0], DType::u8, "input");
  check(data);
  return stored_as(output, pool.infer(as_floats(in, 1)));
}

int64_t QuantizedPool::flops(const Operands& in, const TensorType& out) const {
  return pool.flops(in, out);
}

}  // namespace lamina
