#include <cmath>
#include <limits>

#include "formats/onnx/rules/rules.h"
#include "formats/onnx/tensor_reader.h"

namespace lamina::onnx {
namespace {

using Function = Activation::Kind;
using Operator = Binary::Kind;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Values apply(Layer& layer, Activation function) { return {layer.unary(function, layer.input(0))}; }

Rule unary(Function function) {
  return [function](Layer& layer) { return apply(layer, {function}); };
}

Rule unary_with_alpha(Function function, float usual) {
  return [=](Layer& layer) { return apply(layer, {function, layer.real("alpha", usual)}); };
}

Values hard_sigmoid(Layer& layer) {
  return apply(layer,
               {Function::hard_sigmoid, layer.real("alpha", 0.2F), layer.real("beta", 0.5F)});
}

Values gelu(Layer& layer) {
  return apply(layer, {layer.choice<Function>("approximate", {{"none", Function::gelu},
                                                              {"tanh", Function::gelu_tanh}})});
}

Values selu(Layer& layer) {
  const ValueId elu = layer.unary({Function::elu, layer.real("alpha", 1.6732632F)}, layer.input(0));
  return {layer.scale(elu, layer.real("gamma", 1.050701F))};
}

// A function with a slope `k`, as f(k x) / k.
Values stretched(Layer& layer, Activation function, double k) {
  if (!std::isfinite(k) || k <= 0) fail("attribute 'alpha' must be positive");
  return {layer.scale(layer.unary(function, layer.scale(layer.input(0), k)), 1 / k)};
}

Values celu(Layer& layer) {
  return stretched(layer, {Function::elu, 1}, 1.0 / layer.real("alpha", 1));
}

Values swish(Layer& layer) { return stretched(layer, {Function::silu}, layer.real("alpha", 1)); }

Values clip(Layer& layer) {
  if (layer.opset() < 11) {
    constexpr float kMost = std::numeric_limits<float>::max();
    return apply(layer, {Function::clip, layer.real("min", -kMost), layer.real("max", kMost)});
  }
  ValueId x = layer.input(0);
  const ValueId low = layer.optional_input(1);
  const ValueId high = layer.optional_input(2);
  const auto is_known = [&](ValueId bound) { return bound == kAbsent || layer.is_constant(bound); };
  if (layer.dtype(x) == DType::f32 && is_known(low) && is_known(high)) {
    return apply(
        layer,
        {Function::clip, low == kAbsent ? -kInfinity : static_cast<float>(layer.number(low, "min")),
         high == kAbsent ? kInfinity : static_cast<float>(layer.number(high, "max"))});
  }
  if (low != kAbsent) x = layer.binary(Operator::maximum, x, layer.reshape(low, {}));
  if (high != kAbsent) x = layer.binary(Operator::minimum, x, layer.reshape(high, {}));
  return {x};
}

Rule binary(Operator kind) {
  return [kind](Layer& layer) -> Values {
    return {layer.binary(kind, layer.input(0), layer.input(1))};
  };
}

ValueId combine_all(Layer& layer, Operator kind) {
  const Values inputs = layer.all_inputs();
  ValueId result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = layer.binary(kind, result, inputs[i]);
  return result;
}

Rule variadic(Operator kind) {
  return [kind](Layer& layer) -> Values { return {combine_all(layer, kind)}; };
}

Values mean(Layer& layer) {
  const auto count = static_cast<double>(layer.all_inputs().size());
  return {layer.scale(combine_all(layer, Operator::add), 1 / count)};
}

Values power(Layer& layer) {
  const ValueId base = layer.input(0);
  const ValueId exponent = layer.input(1);
  const DType dtype = layer.dtype(base);
  if (dtype == DType::f32 && layer.is_constant(exponent) &&
      element_count(layer.shape(exponent)) == 1 && layer.rank(exponent) <= layer.rank(base)) {
    return apply(layer, {Function::power, static_cast<float>(layer.number(exponent, "exponent"))});
  }
  const DType common =
      !is_floating(dtype) && is_floating(layer.dtype(exponent)) ? DType::f64 : dtype;
  const ValueId common_base = layer.cast(base, common);
  return {
      layer.cast(layer.binary(Operator::power, common_base, layer.cast(exponent, common)), dtype)};
}

Values modulo(Layer& layer) {
  const ValueId a = layer.input(0);
  const ValueId b = layer.input(1);
  if (!layer.flag("fmod")) return {layer.binary(Operator::modulo, a, b)};
  // The remainder takes the sign of its divisor, so give that the sign of `a`.
  const ValueId positive = layer.unary({Function::abs}, b);
  const ValueId negative = layer.unary({Function::negate}, positive);
  const ValueId is_negative = layer.binary(Operator::less, a, layer.scalar(0, layer.dtype(a)));
  return {
      layer.binary(Operator::modulo, a, layer.add(Select{}, {is_negative, negative, positive}))};
}

Values sign(Layer& layer) {
  const ValueId x = layer.input(0);
  const auto number = [&](double value) { return layer.scalar(value, layer.dtype(x)); };
  const ValueId y =
      layer.add(Select{}, {layer.binary(Operator::less, x, number(0)), number(-1), x});
  return {layer.add(Select{}, {layer.binary(Operator::less, number(0), x), number(1), y})};
}

ValueId truth(Layer& layer, bool value) { return layer.constant(Tensor::of<bool>({}, {value})); }

ValueId negation(Layer& layer, ValueId x) {
  return layer.binary(Operator::equal, x, truth(layer, false));
}

ValueId either(Layer& layer, ValueId a, ValueId b) {
  return layer.add(Select{}, {a, truth(layer, true), b});
}

// `smaller` is the input that must be the smaller one.
Rule comparison(size_t smaller, bool or_equal) {
  return [=](Layer& layer) -> Values {
    const ValueId a = layer.input(smaller);
    const ValueId b = layer.input(1 - smaller);
    const ValueId less = layer.binary(Operator::less, a, b);
    return {or_equal ? either(layer, less, layer.binary(Operator::equal, a, b)) : less};
  };
}

Values logical_not(Layer& layer) { return {negation(layer, layer.input(0))}; }
Values logical_or(Layer& layer) { return {either(layer, layer.input(0), layer.input(1))}; }

Values logical_and(Layer& layer) {
  return {layer.add(Select{}, {layer.input(0), layer.input(1), truth(layer, false)})};
}

Values logical_xor(Layer& layer) {
  return {negation(layer, layer.binary(Operator::equal, layer.input(0), layer.input(1)))};
}

Values where(Layer& layer) {
  return {layer.add(Select{}, {layer.input(0), layer.input(1), layer.input(2)})};
}

Values cast_to(Layer& layer, DType dtype) {
  layer.pass_over({"saturate", "round_mode"});  // they concern 8-bit floats, which are refused
  return {layer.cast(layer.input(0), dtype)};
}

Values cast(Layer& layer) { return cast_to(layer, to_dtype(layer.required<int64_t>("to"))); }
Values cast_like(Layer& layer) { return cast_to(layer, layer.dtype(layer.input(1))); }
Values identity(Layer& layer) { return {layer.input(0)}; }

Values dropout(Layer& layer) {
  layer.pass_over({"seed"});
  Dropout op{layer.real("ratio", 0.5F)};
  if (const ValueId ratio = layer.optional_input(1); layer.is_constant(ratio)) {
    op.ratio = static_cast<float>(layer.number(ratio, "ratio"));
  }
  const ValueId training = layer.optional_input(2);
  if (training != kAbsent && layer.number(training, "training_mode") != 0) {
    fail("training_mode is not supported: export the model in evaluation mode");
  }
  return {layer.add(op, {layer.input(0)})};
}

}  // namespace

Rules elementwise_rules() {
  return {
      {"Abs", unary(Function::abs)},
      {"Add", binary(Operator::add)},
      {"And", logical_and},
      {"Cast", cast},
      {"CastLike", cast_like},
      {"Ceil", unary(Function::ceil)},
      {"Celu", celu},
      {"Clip", clip},
      {"Div", binary(Operator::divide)},
      {"Dropout", dropout},
      {"Elu", unary_with_alpha(Function::elu, 1)},
      {"Equal", binary(Operator::equal)},
      {"Erf", unary(Function::erf)},
      {"Exp", unary(Function::exp)},
      {"Floor", unary(Function::floor)},
      {"Gelu", gelu},
      {"Greater", comparison(1, false)},
      {"GreaterOrEqual", comparison(1, true)},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", unary(Function::hard_swish)},
      {"Identity", identity},
      {"LeakyRelu", unary_with_alpha(Function::leaky_relu, 0.01F)},
      {"Less", comparison(0, false)},
      {"LessOrEqual", comparison(0, true)},
      {"Log", unary(Function::log)},
      {"Max", variadic(Operator::maximum)},
      {"Mean", mean},
      {"Min", variadic(Operator::minimum)},
      {"Mish", unary(Function::mish)},
      {"Mod", modulo},
      {"Mul", binary(Operator::multiply)},
      {"Neg", unary(Function::negate)},
      {"Not", logical_not},
      {"Or", logical_or},
      {"PRelu", binary(Operator::prelu)},
      {"Pow", power},
      {"Reciprocal", unary(Function::reciprocal)},
      {"Relu", unary(Function::relu)},
      {"Round", unary(Function::round)},
      {"Selu", selu},
      {"Sigmoid", unary(Function::sigmoid)},
      {"Sign", sign},
      {"Softplus", unary(Function::softplus)},
      {"Sqrt", unary(Function::sqrt)},
      {"Sub", binary(Operator::subtract)},
      {"Sum", variadic(Operator::add)},
      {"Swish", swish},
      {"Tanh", unary(Function::tanh)},
      {"Where", where},
      {"Xor", logical_xor},
  };
}

}  // namespace lamina::onnx
