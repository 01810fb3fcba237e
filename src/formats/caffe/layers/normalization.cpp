// BatchNorm and the layers that scale and shift after it, LRN and MVN.
#include "formats/caffe/layers/rules.h"

namespace lamina::caffe {
namespace {

using enum Binary::Kind;

ValueId mean_over(const Context& layer, ValueId value, const std::vector<int>& axes) {
  return axes.empty() ? value : layer.graph.add(Reduce{Reduce::Kind::mean, axes}, {value});
}

ValueId centred_over(const Context& layer, const std::vector<int>& axes) {
  return layer.combine(subtract, layer.x(), mean_over(layer, layer.x(), axes));
}

ValueId mean_square_over(const Context& layer, ValueId value, const std::vector<int>& axes) {
  return mean_over(layer, layer.combine(multiply, value, value), axes);
}

std::vector<int> axes_from(const Context& layer, int first) {
  std::vector<int> axes;
  for (int axis = first; axis < layer.rank(); ++axis) axes.push_back(axis);
  return axes;
}

// Caffe stores running sums, and the count that they must be divided by.
Tops batch_norm(const Context& layer) {
  const schema::BatchNorm& given = layer.spec.batch_norm_param();
  const bool uses_stored =
      given.has_use_global_stats() ? given.use_global_stats() : layer.spec.phase() == schema::TEST;
  const ValueId x = layer.rank() > 1
                        ? layer.x()
                        : layer.graph.reshape(layer.x(), {layer.count(0, layer.rank()), 1});
  const Shape channels{layer.graph.shape(x)[1]};
  const ValueId y =
      layer.graph.add(BatchNorm{given.eps(), given.moving_average_fraction(), !uses_stored},
                      {x, kAbsent, kAbsent, layer.blob(channels, kNearZero),
                       layer.blob(channels, kNearOne), layer.blob({1}, {1, 0})});
  return {layer.graph.reshape(y, layer.shape())};
}

// The shape of what Scale or Bias applies: a second bottom, or else a blob over `num_axes`.
Shape operand_shape(const Context& layer, const schema::Scale& given) {
  if (layer.bottoms.size() == 2) return layer.graph.shape(layer.bottoms[1]);
  const int axis = layer.axis(given.axis());
  if (given.num_axes() < -1 || given.num_axes() > layer.rank() - axis) {
    fail("num_axes is {}, expected -1 to {}", given.num_axes(), layer.rank() - axis);
  }
  return layer.dims(axis, given.num_axes() == -1 ? layer.rank() : axis + given.num_axes());
}

ValueId lined_up(const Context& layer, const schema::Scale& given, ValueId operand) {
  return layer.graph.shape(operand).empty() ? operand
                                            : layer.aligned(operand, layer.axis(given.axis()));
}

ValueId main_operand(const Context& layer, const schema::Scale& given, Spread spread) {
  return lined_up(layer, given,
                  layer.bottoms.size() == 2 ? layer.bottoms[1]
                                            : layer.blob(operand_shape(layer, given), spread));
}

Tops scale(const Context& layer) {
  const schema::Scale& given = layer.spec.scale_param();
  const ValueId factors = main_operand(layer, given, kNearOne);
  if (!given.bias_term()) return {layer.combine(multiply, layer.x(), factors)};
  const ValueId shifts = lined_up(layer, given, layer.blob(operand_shape(layer, given), kNearZero));
  return {layer.graph.add(Affine{}, {layer.x(), factors, shifts})};
}

Tops bias(const Context& layer) {
  return {layer.combine(add, layer.x(), main_operand(layer, layer.spec.bias_param(), kNearZero))};
}

Tops lrn(const Context& layer) {
  const schema::Lrn& given = layer.spec.lrn_param();
  const int64_t size = given.local_size();
  if (size % 2 == 0) fail("local_size is {}, expected an odd number", size);
  if (given.norm_region() == schema::Lrn::ACROSS_CHANNELS) {
    const Lrn op{size, given.alpha() / static_cast<float>(size), given.beta(), given.k()};
    return {layer.graph.add(op, {layer.x()})};
  }
  // Within a channel, Caffe ignores k.
  const Pair pad{size / 2, size / 2};
  const Pool average{.kind = Pool::Kind::average,
                     .window = {.kernel = {size, size}, .pad_begin = pad, .pad_end = pad},
                     .count_padding = true};
  const ValueId energy = layer.graph.add(average, {layer.combine(multiply, layer.x(), layer.x())});
  const ValueId damping =
      layer.apply({Activation::Kind::power, -given.beta()}, layer.scaled(energy, given.alpha(), 1));
  return {layer.combine(multiply, layer.x(), damping)};
}

Tops mvn(const Context& layer) {
  const schema::Mvn& given = layer.spec.mvn_param();
  const std::vector<int> axes = axes_from(layer, given.across_channels() ? 1 : 2);
  const ValueId centred = centred_over(layer, axes);
  if (!given.normalize_variance()) return {centred};
  const ValueId deviation =
      layer.apply({Activation::Kind::sqrt}, mean_square_over(layer, centred, axes));
  return {layer.combine(divide, centred, layer.scaled(deviation, 1, given.eps()))};
}

}  // namespace

std::span<const Rule> normalization_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"BatchNorm", batch_norm},
      {"Bias", bias, 1, 2},
      {"LRN", lrn},
      {"MVN", mvn},
      {"Scale", scale, 1, 2},
  });
  return kRules;
}

}  // namespace lamina::caffe
