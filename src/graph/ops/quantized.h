#pragma once

#include "graph/ops/linear.h"
#include "graph/ops/spatial.h"

// Ops on integers that stand for real numbers. Only a back end with Traits::integer_products gets
// them: for any other, a pass spells Quantize and Dequantize out, and forms none of the rest.
namespace lamina {

// real = (stored - zero_point) scale. A real number is stored as the nearest step, with ties to
// even, and saturates. NaN is stored as the lowest integer.
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Quantization&) const = default;
};

// The lowest and highest number of an integer type of 8 or 16 bits. Throws for any other type.
Pair stored_range(DType dtype);

struct Quantize {
  static constexpr std::string_view kName = "Quantize";
  Quantization output;
  DType dtype = DType::u8;

  TensorType infer(const Operands& in) const;
};

// Weights have a second input: float32 factors of the scale, which are broadcast to the first.
struct Dequantize {
  static constexpr std::string_view kName = "Dequantize";
  Quantization data;

  TensorType infer(const Operands& in) const;
};

// The input of QuantizedConv after those of LinearInput: constant float32, [out].
inline constexpr size_t kWeightScales = 4;

// y = activation(conv(x, weights) + bias + residual), on the real numbers that they stand for.
// x is uint8, and its padding is real 0. The weights are constant int8, with zero point 0. The bias
// is float32. The residual is uint8 or float32. y is uint8, or float32 without `output`.
struct QuantizedConv {
  static constexpr std::string_view kName = "QuantizedConv";
  Window window;
  int64_t groups = 1;
  Activation activation;
  Quantization data;
  Quantization residual;  // if it is uint8
  std::optional<Quantization> output;
  // Files store conv + bias as uint8 before they add a residual, and may count on the saturation
  // for a ReLU. So with this, that sum s first becomes
  // clip(round(s / scale), -zero_point, 255 - zero_point) scale.
  std::optional<Quantization> before_residual;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// A Pool with no bias and no activation, from uint8 to uint8, or to float32 without `output`.
struct QuantizedPool {
  static constexpr std::string_view kName = "QuantizedPool";
  Pool pool;
  Quantization data;
  std::optional<Quantization> output;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

}  // namespace lamina
