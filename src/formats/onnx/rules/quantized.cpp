// QuantizeLinear and DequantizeLinear. The QLinear ops are the float op between those two, which is
// also how they are defined; the passes put the three together again.
#include "formats/onnx/rules/rules.h"
#include "formats/onnx/tensor_reader.h"

namespace lamina::onnx {
namespace {

using Kind = Binary::Kind;

// The scale and zero point of a tensor, in shapes that broadcast to it.
class Steps {
 public:
  // The scale is input `index`, and the zero point the next. If they are lists, they run along
  // `axis`.
  Steps(Layer& layer, size_t index, ValueId of, int64_t axis)
      : layer_(layer),
        scale_(spread(layer.input(index), of, axis)),
        zero_(spread(layer.optional_input(index + 1), of, axis)) {
    if (layer.dtype(scale_) != DType::f32) {
      fail("the scale is {}, expected float32", to_string(layer.dtype(scale_)));
    }
  }

  DType dtype_or(DType usual) const { return zero_ == kAbsent ? usual : layer_.dtype(zero_); }

  ValueId quantize(ValueId x, DType dtype) const {
    const auto [lowest, highest] = stored_range(dtype);
    if (const auto whole = per_tensor()) return layer_.add(Quantize{*whole, dtype}, {x});
    ValueId y = layer_.unary({Activation::Kind::round}, layer_.binary(Kind::divide, x, scale_));
    if (zero_ != kAbsent) y = layer_.binary(Kind::add, y, layer_.cast(zero_, DType::f32));
    const Activation saturate{Activation::Kind::clip, static_cast<float>(lowest),
                              static_cast<float>(highest)};
    return layer_.cast(layer_.unary(saturate, y), dtype);
  }

  ValueId dequantize(ValueId x) const {
    if (layer_.dtype(x) != DType::i32) stored_range(layer_.dtype(x));
    if (const auto whole = per_tensor()) return layer_.add(Dequantize{*whole}, {x});
    const std::optional<int32_t> zero = common_zero();
    if (zero && layer_.is_constant(x) && layer_.is_constant(scale_)) {
      return layer_.add(Dequantize{{1, *zero}}, {x, scale_});
    }
    ValueId y = layer_.cast(x, DType::f32);
    if (zero_ != kAbsent) y = layer_.binary(Kind::subtract, y, layer_.cast(zero_, DType::f32));
    return layer_.binary(Kind::multiply, y, scale_);
  }

 private:
  ValueId spread(ValueId values, ValueId of, int64_t axis) const {
    if (values == kAbsent) return kAbsent;
    const Shape given = layer_.shape(values);
    if (element_count(given) == 1) return layer_.reshape(values, {});
    const int along = resolve_axis(axis, layer_.rank(of));
    Shape shape(layer_.rank(of), 1);
    shape[along] = layer_.shape(of)[along];
    if (given != Shape{shape[along]}) {
      fail("a scale or zero point has shape {}, expected one value or {}", to_string(given),
           shape[along]);
    }
    return layer_.reshape(values, shape);
  }

  std::optional<int32_t> common_zero() const {
    if (zero_ == kAbsent) return 0;
    if (!layer_.is_constant(zero_)) return std::nullopt;
    const Integers zeros = layer_.integers(zero_, "zero point");
    if (zeros.empty() || zeros != Integers(zeros.size(), zeros[0])) return std::nullopt;
    return static_cast<int32_t>(zeros[0]);
  }

  std::optional<Quantization> per_tensor() const {
    const std::optional<int32_t> zero = common_zero();
    if (!zero || !layer_.is_constant(scale_) || layer_.rank(scale_) > 0) return std::nullopt;
    return Quantization{static_cast<float>(layer_.number(scale_, "scale")), *zero};
  }

  Layer& layer_;
  ValueId scale_;
  ValueId zero_;
};

void refuse_blocks(Layer& layer) {
  if (layer.flag("block_size")) fail("attribute 'block_size' is not supported");
}

Values quantize_linear(Layer& layer) {
  refuse_blocks(layer);
  layer.pass_over({"saturate"});  // it concerns 8-bit floats, which are refused
  const Steps steps(layer, 1, layer.input(0), layer.integer("axis", 1));
  const int64_t code = layer.integer("output_dtype", 0);
  return {steps.quantize(layer.input(0), steps.dtype_or(code == 0 ? DType::u8 : to_dtype(code)))};
}

Values dequantize_linear(Layer& layer) {
  refuse_blocks(layer);
  return {Steps(layer, 1, layer.input(0), layer.integer("axis", 1)).dequantize(layer.input(0))};
}

// Input `index`, which its scale and zero point follow.
ValueId real_input(Layer& layer, size_t index, int64_t axis = 1) {
  return Steps(layer, index + 1, layer.input(index), axis).dequantize(layer.input(index));
}

// Stores `y` by the scale at input `index`, and by default in the type of input `like`.
Values stored(Layer& layer, ValueId y, size_t index, size_t like = 0) {
  const Steps steps(layer, index, y, 1);
  return {steps.quantize(y, steps.dtype_or(layer.dtype(layer.input(like))))};
}

// The float op on these inputs, with the layer's own attributes.
ValueId real_op(Layer& layer, std::string_view op, Values inputs) {
  return layer.apply_to(rules().at(op), std::move(inputs))[0];
}

// The int32 bias at input `index`, whose scale is the data's times the weights'.
ValueId real_bias(Layer& layer, size_t index) {
  const ValueId bias = layer.optional_input(index);
  if (bias == kAbsent) return kAbsent;
  const ValueId scale = layer.binary(Kind::multiply, layer.input(1), layer.input(4));
  return layer.binary(Kind::multiply, layer.cast(bias, DType::f32), scale);
}

Values convolution(Layer& layer) {
  const Values inputs{real_input(layer, 0), real_input(layer, 3, 0), real_bias(layer, 8)};
  return stored(layer, real_op(layer, "Conv", inputs), 6);
}

Values matmul(Layer& layer) {
  return stored(layer,
                real_op(layer, "MatMul", {real_input(layer, 0, -2), real_input(layer, 3, -1)}), 6);
}

Values gemm(Layer& layer) {
  const ValueId bias = real_bias(layer, 6);
  const Values inputs{real_input(layer, 0), real_input(layer, 3, layer.flag("transB") ? 0 : 1),
                      bias == kAbsent ? bias : layer.scale(bias, layer.real("alpha", 1))};
  const ValueId y = real_op(layer, "Gemm", inputs);
  return layer.optional_input(7) == kAbsent ? Values{y} : stored(layer, y, 7);
}

Values concat(Layer& layer) {
  Values parts;
  for (size_t index = 2; layer.optional_input(index) != kAbsent; index += 3) {
    parts.push_back(real_input(layer, index));
  }
  return stored(layer, real_op(layer, "Concat", parts), 0, 2);
}

Values softmax(Layer& layer) {
  const ValueId x = real_input(layer, 0);
  const int axis = layer.axis(-1, x);
  if (layer.integer("opset", 13) >= 13) return stored(layer, layer.add(Softmax{axis}, {x}), 3);
  const ValueId rows = layer.add(Softmax{1}, {layer.reshape(x, as_matrix(layer.shape(x), axis))});
  return stored(layer, layer.reshape(rows, layer.shape(x)), 3);
}

// For an op whose operands each come with a scale and a zero point, and then the output's.
Rule between_steps(std::string_view op, size_t operands) {
  return [op, operands](Layer& layer) {
    if (layer.flag("channels_last")) fail("attribute 'channels_last' is not supported");
    Values inputs;
    for (size_t operand = 0; operand < operands; ++operand)
      inputs.push_back(real_input(layer, 3 * operand));
    return stored(layer, real_op(layer, op, inputs), 3 * operands);
  };
}

}  // namespace

Rules quantized_rules() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"QLinearConv", convolution},
      {"QLinearMatMul", matmul},
      {"QuantizeLinear", quantize_linear},
      // What ONNX Runtime's quantiser adds to these.
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd", between_steps("Add", 2)},
      {"com.microsoft.QLinearAveragePool", between_steps("AveragePool", 1)},
      {"com.microsoft.QLinearConcat", concat},
      {"com.microsoft.QLinearGlobalAveragePool", between_steps("GlobalAveragePool", 1)},
      {"com.microsoft.QLinearLeakyRelu", between_steps("LeakyRelu", 1)},
      {"com.microsoft.QLinearMul", between_steps("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", between_steps("Sigmoid", 1)},
      {"com.microsoft.QLinearSoftmax", softmax},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace lamina::onnx
