// Arithmetic, activations and reductions.
#include "formats/tensorflow/model.h"
#include "formats/tensorflow/rules/rules.h"

namespace lamina::tensorflow {
namespace {

using Function = Activation::Kind;
using Operator = Binary::Kind;

constexpr Activation kSquare{Function::power, 2};

Rule unary(Activation function) {
  return [function](Layer& layer) -> Values { return {layer.unary(function, layer.input(0))}; };
}

Values leaky_relu(Layer& layer) {
  return {layer.unary({Function::leaky_relu, layer.real("alpha", 0.2F)}, layer.input(0))};
}

Values reciprocal_root(Layer& layer) {
  return {layer.unary({Function::reciprocal}, layer.unary({Function::sqrt}, layer.input(0)))};
}

// As 1 + erf(-x), in which the passes know TensorFlow's GELU.
Values complementary_erf(Layer& layer) {
  const ValueId erf = layer.unary({Function::erf}, layer.scale(layer.input(0), -1));
  return {layer.binary(Operator::add, erf, layer.scalar(1, layer.dtype(erf)))};
}

Values softsign(Layer& layer) {
  const ValueId x = layer.input(0);
  const ValueId size = layer.unary({Function::abs}, x);
  return {layer.binary(Operator::divide, x,
                       layer.binary(Operator::add, size, layer.scalar(1, layer.dtype(x))))};
}

Values squared_difference(Layer& layer) {
  return {layer.unary(kSquare, layer.binary(Operator::subtract, layer.input(0), layer.input(1)))};
}

Values floor_divide(Layer& layer) {
  const ValueId a = layer.input(0);
  const ValueId b = layer.input(1);
  if (is_floating(layer.dtype(a))) {
    return {layer.unary({Function::floor}, layer.binary(Operator::divide, a, b))};
  }
  const ValueId multiple =
      layer.binary(Operator::subtract, a, layer.binary(Operator::modulo, a, b));
  return {layer.binary(Operator::divide, multiple, b)};
}

Values not_equal(Layer& layer) {
  return {onnx_op(layer, "Not", {layer.binary(Operator::equal, layer.input(0), layer.input(1))})};
}

Values clip_by_value(Layer& layer) {
  const Values inputs{layer.input(0), layer.input(1), layer.input(2)};
  if (layer.rank(inputs[1]) == 0 && layer.rank(inputs[2]) == 0 && layer.is_constant(inputs[1]) &&
      layer.is_constant(inputs[2]) &&
      layer.number(inputs[1], "minimum") <= layer.number(inputs[2], "maximum")) {
    return {onnx_op(layer, "Clip", inputs)};
  }
  return {layer.binary(Operator::maximum, layer.binary(Operator::minimum, inputs[0], inputs[2]),
                       inputs[1])};
}

// A vector of conditions chooses whole rows.
Values select(Layer& layer) {
  Shape shape = layer.shape(layer.input(0));
  if (shape.size() == 1) shape.resize(std::max(layer.rank(layer.input(1)), 1), 1);
  return {
      layer.add(Select{}, {layer.reshape(layer.input(0), shape), layer.input(1), layer.input(2)})};
}

Values cast(Layer& layer) {
  if (layer.flag("Truncate")) fail("attribute 'Truncate' is not supported");
  return {layer.cast(layer.input(0), computed_type(to_dtype(layer.required<int64_t>("DstT"))))};
}

Values identity(Layer& layer) {
  layer.pass_over({"shape"});
  return {layer.input(0)};
}

Values identities(Layer& layer) { return layer.all_inputs(); }

Values bias_add(Layer& layer) {
  const ValueId x = layer.input(0);
  const ValueId bias = layer.input(1);
  const int rank = layer.rank(x);
  const int axis = Format(layer).is_channels_last() ? rank - 1 : 1;
  if (rank < 2 || layer.shape(bias) != Shape{layer.shape(x)[axis]}) {
    fail("a bias of shape {} does not suit an input of {}", to_string(layer.shape(bias)),
         to_string(layer.shape(x)));
  }
  Shape shape = layer.shape(bias);
  shape.resize(rank - axis, 1);
  return {layer.binary(Operator::add, x, layer.reshape(bias, shape))};
}

Rule best_index(std::string op) {
  return [op = std::move(op)](Layer& layer) -> Values {
    const ValueId index =
        onnx_op(layer, op, {layer.input(0)},
                {{"axis", integer_input(layer, 1, "dimension")}, {"keepdims", 0}});
    const int64_t type = layer.integer("output_type", static_cast<int64_t>(DType::i64));
    return {layer.cast(index, to_dtype(type))};
  };
}

Rule reduction(std::string op) {
  return [op = std::move(op)](Layer& layer) -> Values {
    return {onnx_op(layer, op, {layer.input(0), layer.input(1)},
                    {{"keepdims", layer.integer("keep_dims", 0)}, {"noop_with_empty_axes", 1}})};
  };
}

}  // namespace

Rules elementwise_rules() {
  Rules all{
      {"AddN", same_as("Sum")},
      {"AddV2", same_as("Add")},
      {"ArgMax", best_index("ArgMax")},
      {"ArgMin", best_index("ArgMin")},
      {"BiasAdd", bias_add},
      {"BiasAddV1", bias_add},
      {"Cast", cast},
      {"ClipByValue", clip_by_value},
      {"Erfc", complementary_erf},
      {"FloorDiv", floor_divide},
      {"FloorMod", same_as("Mod")},
      {"GreaterEqual", same_as("GreaterOrEqual")},
      {"IdentityN", identities},
      {"LeakyRelu", leaky_relu},
      {"LessEqual", same_as("LessOrEqual")},
      {"LogicalAnd", same_as("And")},
      {"LogicalNot", same_as("Not")},
      {"LogicalOr", same_as("Or")},
      {"Max", reduction("ReduceMax")},
      {"Maximum", same_as("Max")},
      {"Mean", reduction("ReduceMean")},
      {"Min", reduction("ReduceMin")},
      {"Minimum", same_as("Min")},
      {"NotEqual", not_equal},
      {"Prod", reduction("ReduceProd")},
      {"RealDiv", same_as("Div")},
      {"Relu6", unary({Function::clip, 0, 6})},
      {"Rsqrt", reciprocal_root},
      {"Select", select},
      {"SelectV2", same_as("Where")},
      {"Softsign", softsign},
      {"Square", unary(kSquare)},
      {"SquaredDifference", squared_difference},
      {"Sum", reduction("ReduceSum")},
  };
  for (const char* op : {"Abs",  "Add",     "Ceil",       "Div",  "Elu",   "Equal",      "Erf",
                         "Exp",  "Floor",   "Greater",    "Less", "Log",   "LogSoftmax", "Mul",
                         "Neg",  "Pow",     "Reciprocal", "Relu", "Round", "Selu",       "Sigmoid",
                         "Sign", "Softmax", "Softplus",   "Sqrt", "Sub",   "Tanh"}) {
    all.emplace(op, same_as(op));
  }
  for (const char* op : {"CheckNumerics", "EnsureShape", "Identity", "PlaceholderWithDefault",
                         "PreventGradient", "Snapshot", "StopGradient"}) {
    all.emplace(op, identity);
  }
  return all;
}

}  // namespace lamina::tensorflow
