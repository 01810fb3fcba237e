// Reductions, and the normalisations that are built on them.
#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

using Function = Activation::Kind;
using Operator = Binary::Kind;

constexpr Activation kSquare{Function::power, 2};

ValueId apply(Layer& layer, Activation function, ValueId x) {
  return function.is_identity() ? x : layer.unary(function, x);
}

// after(reduce(before(x)))
Rule reduction(Reduce::Kind kind, Activation before = {}, Activation after = {}) {
  return [=](Layer& layer) -> Values {
    const int rank = layer.rank(layer.input(0));
    std::vector<int> axes = resolve_axes(layer.find_list("axes", 1).value_or(Integers{}), rank);
    if (!layer.flag("noop_with_empty_axes") && axes.empty()) axes = axes_from(0, rank);
    std::sort(axes.begin(), axes.end());

    ValueId y = apply(layer, before, layer.input(0));
    if (!axes.empty()) y = layer.add(Reduce{kind, axes}, {y});
    y = apply(layer, after, y);
    if (layer.integer("keepdims", 1) != 0) return {y};
    Shape shape = layer.shape(y);
    for (const int axis : axes) shape[axis] = kFreeDim;
    std::erase(shape, kFreeDim);
    return {layer.reshape(y, shape)};
  };
}

Rule global_pool(Reduce::Kind kind) {
  return [kind](Layer& layer) -> Values {
    const ValueId x = layer.input(0);
    return {layer.add(Reduce{kind, axes_from(2, layer.rank(x))}, {x})};
  };
}

Rule softmax(bool logarithm) {
  return [logarithm](Layer& layer) -> Values {
    const ValueId x = layer.input(0);
    const Shape shape = layer.shape(x);
    const int axis = layer.axis(layer.opset() < 13 ? 1 : -1, x);
    // Before opset 13 it spans every axis from the given one on.
    const Shape matrix = as_matrix(shape, axis);
    if (layer.opset() >= 13 || matrix[1] == shape[axis]) {
      return {layer.add(Softmax{axis, logarithm}, {x})};
    }
    return {layer.reshape(layer.add(Softmax{1, logarithm}, {layer.reshape(x, matrix)}), shape)};
  };
}

float epsilon(Layer& layer) {
  layer.pass_over({"stash_type"});  // statistics are never less precise than float32
  return layer.real("epsilon", 1e-5F);
}

ValueId deviation(Layer& layer, ValueId variance) {
  const ValueId least = layer.scalar(epsilon(layer), DType::f32);
  return layer.unary({Function::sqrt}, layer.binary(Operator::add, variance, least));
}

int64_t channels(Layer& layer, ValueId x) {
  const Shape shape = layer.shape(x);
  if (shape.size() < 2)
    fail("the input has shape {}, expected channels on axis 1", to_string(shape));
  return shape[1];
}

// An input with one value for each channel of `x`, shaped to broadcast over it.
ValueId per_channel(Layer& layer, size_t index, ValueId x) {
  const int64_t count = channels(layer, x);
  Shape shape(layer.rank(x), 1);
  shape[1] = count;
  const ValueId values = layer.input(index);
  if (layer.shape(values) != Shape{count}) {
    fail("input {} has shape {}, expected {} values", index, to_string(layer.shape(values)), count);
  }
  return layer.reshape(layer.cast(values, layer.dtype(x)), shape);
}

ValueId scale_and_shift(Layer& layer, ValueId x) {
  return layer.add(Affine{}, {x, per_channel(layer, 1, x), per_channel(layer, 2, x)});
}

// Gives zero mean and unit variance to each row of `x` when it is seen as `rows`.
ValueId standardize(Layer& layer, ValueId x, const Shape& rows) {
  const LayerNorm norm{static_cast<int>(rows.size()) - 1, epsilon(layer)};
  return layer.reshape(layer.add(norm, {layer.reshape(x, rows)}), layer.shape(x));
}

// PyTorch also standardises weights with this, by the statistics of the batch.
Values batch_norm(Layer& layer) {
  if (layer.integer("spatial", 1) == 0) fail("spatial = 0 is not supported");
  const bool by_batch = layer.opset() < 14 ? layer.output_count() > 1 : layer.flag("training_mode");
  Values inputs{layer.input(0)};
  for (const size_t index : {1, 2, 3, 4})
    inputs.push_back(layer.cast(layer.input(index), DType::f32));
  return {layer.add(BatchNorm{epsilon(layer), layer.real("momentum", 0.9F), by_batch}, inputs)};
}

// [batch, groups, the rest]
Shape grouped(Layer& layer, int64_t groups) {
  const int64_t count = channels(layer, layer.input(0));
  if (groups < 1 || count % groups != 0) fail("{} groups do not divide {} channels", groups, count);
  const Shape matrix = as_matrix(layer.shape(layer.input(0)), 1);
  return {matrix[0], groups, matrix[1] / groups};
}

Values instance_norm(Layer& layer) {
  const ValueId x = layer.input(0);
  return {scale_and_shift(layer, standardize(layer, x, grouped(layer, channels(layer, x))))};
}

Values group_norm(Layer& layer) {
  const ValueId x = layer.input(0);
  const Shape rows = grouped(layer, layer.required<int64_t>("num_groups"));
  // Before opset 21 there is one scale and shift for each group, not each channel.
  const ValueId y = standardize(layer, layer.opset() < 21 ? layer.reshape(x, rows) : x, rows);
  return {layer.reshape(scale_and_shift(layer, y), layer.shape(x))};
}

Values layer_norm(Layer& layer) {
  const ValueId x = layer.input(0);
  const ValueId scale = layer.input(1);
  const ValueId shift = layer.optional_input(2);
  const int axis = layer.axis(-1, x);
  const Shape features{layer.shape(x).back()};
  if (axis == layer.rank(x) - 1 && layer.shape(scale) == features &&
      (shift == kAbsent || layer.shape(shift) == features)) {
    return {layer.add(LayerNorm{axis, epsilon(layer)}, {x, scale, shift})};
  }
  const ValueId y = standardize(layer, x, as_matrix(layer.shape(x), axis));
  return {layer.add(Affine{}, {y, scale, shift == kAbsent ? layer.scalar(0, DType::f32) : shift})};
}

Values rms_norm(Layer& layer) {
  const ValueId x = layer.input(0);
  const Reduce mean{Reduce::Kind::mean, axes_from(layer.axis(-1, x), layer.rank(x))};
  const ValueId mean_square = layer.add(mean, {layer.unary(kSquare, x)});
  const ValueId y = layer.binary(Operator::divide, x, deviation(layer, mean_square));
  return {layer.binary(Operator::multiply, y, layer.input(1))};
}

// A line of zeros stays as it is.
Values lp_normalization(Layer& layer) {
  const ValueId x = layer.input(0);
  const int64_t p = layer.integer("p", 2);
  if (p != 1 && p != 2) fail("attribute 'p' is {}, expected 1 or 2", p);
  const ValueId sums = layer.add(Reduce{Reduce::Kind::sum, {layer.axis(-1, x)}},
                                 {layer.unary(p == 1 ? Activation{Function::abs} : kSquare, x)});
  const ValueId norms = p == 1 ? sums : layer.unary({Function::sqrt}, sums);
  const ValueId least = layer.scalar(std::numeric_limits<float>::min(), DType::f32);
  return {layer.binary(Operator::divide, x, layer.binary(Operator::maximum, norms, least))};
}

}  // namespace

Rules reduction_rules() {
  using Kind = Reduce::Kind;
  return {
      {"BatchNormalization", batch_norm},
      {"GlobalAveragePool", global_pool(Kind::mean)},
      {"GlobalMaxPool", global_pool(Kind::max)},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", instance_norm},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", softmax(true)},
      {"LpNormalization", lp_normalization},
      {"RMSNormalization", rms_norm},
      {"ReduceL1", reduction(Kind::sum, {Function::abs})},
      {"ReduceL2", reduction(Kind::sum, kSquare, {Function::sqrt})},
      {"ReduceMax", reduction(Kind::max)},
      {"ReduceMean", reduction(Kind::mean)},
      {"ReduceMin", reduction(Kind::min)},
      {"ReduceProd", reduction(Kind::product)},
      {"ReduceSum", reduction(Kind::sum)},
      {"ReduceSumSquare", reduction(Kind::sum, kSquare)},
      {"Softmax", softmax(false)},
  };
}

}  // namespace lamina::onnx
