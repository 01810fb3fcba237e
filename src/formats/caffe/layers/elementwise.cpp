// Activations, and layers that combine blobs element by element.
#include <cmath>

#include "formats/caffe/layers/rules.h"

namespace lamina::caffe {
namespace {

using Function = Activation::Kind;

Tops activate(const Context& layer, Activation function) {
  return {layer.apply(function, layer.x())};
}

template <Function kFunction>
Tops plain(const Context& layer) {
  return activate(layer, {kFunction});
}

Tops relu(const Context& layer) {
  const float slope = layer.spec.relu_param().negative_slope();
  return activate(layer, {slope == 0 ? Function::relu : Function::leaky_relu, slope});
}

Tops relu6(const Context& layer) {
  if (layer.spec.relu_param().negative_slope() != 0) fail("negative_slope is not supported");
  return activate(layer, {Function::clip, 0, 6});
}

Tops elu(const Context& layer) {
  return activate(layer, {Function::elu, layer.spec.elu_param().alpha()});
}

Tops clip(const Context& layer) {
  const schema::Clip& given = layer.spec.clip_param();
  if (!given.has_min() || !given.has_max() || given.min() > given.max()) {
    fail("clip_param needs a min, and a max that is no smaller");
  }
  return activate(layer, {Function::clip, given.min(), given.max()});
}

Tops prelu(const Context& layer) {
  const int axis = layer.axis(1);
  const Shape shape = layer.spec.prelu_param().channel_shared() ? Shape{} : layer.dims(axis, 2);
  const ValueId slopes = layer.aligned(layer.blob(shape, {0.25F, 0.05F}), axis);
  return {layer.combine(Binary::Kind::prelu, layer.x(), slopes)};
}

Tops swish(const Context& layer) {
  const float beta = layer.spec.swish_param().beta();
  if (beta == 1) return activate(layer, {Function::silu});
  const ValueId gate = layer.apply({Function::sigmoid}, layer.scaled(layer.x(), beta));
  return {layer.combine(Binary::Kind::multiply, layer.x(), gate)};
}

Tops threshold(const Context& layer) {
  return {layer.is_less(layer.graph.scalar(layer.spec.threshold_param().threshold()), layer.x())};
}

Tops power(const Context& layer) {
  const schema::Power& given = layer.spec.power_param();
  const ValueId base = layer.scaled(layer.x(), given.scale(), given.shift());
  return {given.power() == 1 ? base : layer.apply({Function::power, given.power()}, base)};
}

float log_of_base(const schema::Formula& given) {
  if (given.base() == -1) return 1;
  if (given.base() <= 0) fail("the base is {}, expected a positive one, or -1 for e", given.base());
  return std::log(given.base());
}

Tops exponential(const Context& layer) {
  const schema::Formula& given = layer.spec.exp_param();
  const float factor = log_of_base(given);
  return {layer.apply({Function::exp},
                      layer.scaled(layer.x(), factor * given.scale(), factor * given.shift()))};
}

Tops logarithm(const Context& layer) {
  const schema::Formula& given = layer.spec.log_param();
  const ValueId argument = layer.scaled(layer.x(), given.scale(), given.shift());
  return {layer.scaled(layer.apply({Function::log}, argument), 1 / log_of_base(given))};
}

Tops dropout(const Context& layer) {
  if (layer.spec.phase() != schema::TEST) fail("phase TRAIN would make the result random");
  return {layer.graph.add(Dropout{layer.spec.dropout_param().dropout_ratio()}, {layer.x()})};
}

void expect_shape_of(const Context& layer, ValueId model, ValueId bottom) {
  if (layer.graph.shape(bottom) != layer.graph.shape(model)) {
    fail("the bottoms have shapes {} and {}, expected the same",
         to_string(layer.graph.shape(model)), to_string(layer.graph.shape(bottom)));
  }
}

Tops eltwise(const Context& layer) {
  // Indexed by schema::Eltwise::Operation.
  constexpr std::array kKinds{Binary::Kind::multiply, Binary::Kind::add, Binary::Kind::maximum};
  const schema::Eltwise& given = layer.spec.eltwise_param();
  const Binary::Kind kind = kKinds.at(given.operation());
  if (!given.coeff().empty()) {
    if (kind == Binary::Kind::multiply) fail("PROD takes no coeff");
    if (given.coeff_size() != std::ssize(layer.bottoms)) {
      fail("there are {} coeff values for {} bottoms", given.coeff_size(), layer.bottoms.size());
    }
  }
  const bool weighted = kind == Binary::Kind::add && !given.coeff().empty();
  ValueId result = kAbsent;
  for (int index = 0; index < std::ssize(layer.bottoms); ++index) {
    expect_shape_of(layer, layer.x(), layer.bottoms[index]);
    const ValueId term = layer.scaled(layer.bottoms[index], weighted ? given.coeff(index) : 1);
    result = index == 0 ? term : layer.combine(kind, result, term);
  }
  return {result};
}

// The end of a squeeze-and-excite block: a x + y, with one a for each picture and channel.
Tops axpy(const Context& layer) {
  expect_shape_of(layer, layer.bottoms[1], layer.bottoms[2]);
  Context product = layer;
  product.bottoms = {layer.bottoms[1]};
  const Shape shape = product.picture_shape();
  const ValueId factors = layer.graph.reshape(layer.x(), {shape[0], shape[1], 1, 1});
  const ValueId scaled = layer.combine(Binary::Kind::multiply, product.x(), factors);
  return {layer.combine(Binary::Kind::add, scaled, layer.bottoms[2])};
}

}  // namespace

std::span<const Rule> elementwise_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"AbsVal", plain<Function::abs>},
      {"Axpy", axpy, 3, 3},
      {"BNLL", plain<Function::softplus>},
      {"Clip", clip},
      {"Dropout", dropout},
      {"ELU", elu},
      {"Eltwise", eltwise, 2, Rule::kMany},
      {"Exp", exponential},
      {"Log", logarithm},
      {"PReLU", prelu},
      {"Power", power},
      {"ReLU", relu},
      {"ReLU6", relu6},
      {"Sigmoid", plain<Function::sigmoid>},
      {"Swish", swish},
      {"TanH", plain<Function::tanh>},
      {"Threshold", threshold},
  });
  return kRules;
}

}  // namespace lamina::caffe
