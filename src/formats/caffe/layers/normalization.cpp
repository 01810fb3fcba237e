// BatchNorm and the layers that scale and shift after it, LRN and MVN.
#include <cmath>
#include <cstring>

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

// Caffe stores running sums, and the factor that they must be divided by.
struct Statistics {
  Tensor mean_sums;
  Tensor variance_sums;
  Tensor factor;

  // Defers `formula(mean, variance)` for each channel.
  template <class Formula>
  Tensor map(Formula formula) const {
    return Tensor::deferred(
        mean_sums.type(), [*this, formula](int64_t first, std::span<std::byte> out) {
          std::vector<float> means(out.size() / sizeof(float));
          std::vector<float> results(means.size());
          mean_sums.read<float>(first, means);
          variance_sums.read<float>(first, results);
          const double divisor = factor.values<float>()[0];
          const double share = divisor == 0 ? 0 : 1 / divisor;
          for (size_t i = 0; i < results.size(); ++i) {
            results[i] = static_cast<float>(formula(means[i] * share, results[i] * share));
          }
          std::memcpy(out.data(), results.data(), out.size());
        });
  }
};

ValueId normalize_by_batch(const Context& layer, float epsilon) {
  std::vector<int> axes = axes_from(layer, 2);
  axes.insert(axes.begin(), 0);
  const ValueId centred = centred_over(layer, axes);
  const ValueId variance = layer.scaled(mean_square_over(layer, centred, axes), 1, epsilon);
  return layer.combine(divide, centred, layer.apply({Activation::Kind::sqrt}, variance));
}

Tops batch_norm(const Context& layer) {
  const schema::BatchNorm& given = layer.spec.batch_norm_param();
  const Shape channels{layer.rank() > 1 ? layer.shape()[1] : 1};
  const Statistics stored{layer.parameters.take(layer.spec, channels, kNearZero),
                          layer.parameters.take(layer.spec, channels, kNearOne),
                          layer.parameters.take(layer.spec, {1}, {1, 0})};
  const float epsilon = given.eps();
  const bool uses_stored =
      given.has_use_global_stats() ? given.use_global_stats() : layer.spec.phase() == schema::TEST;
  if (!uses_stored) return {normalize_by_batch(layer, epsilon)};

  const auto per_channel = [&](const Tensor& values) {
    const ValueId constant = layer.graph.constant(values);
    return layer.rank() > 1 ? layer.aligned(constant, 1) : constant;
  };
  const auto scale = [=](double, double variance) { return 1 / std::sqrt(variance + epsilon); };
  const auto shift = [=](double mean, double variance) { return -mean * scale(mean, variance); };
  return {layer.graph.add(
      Affine{}, {layer.x(), per_channel(stored.map(scale)), per_channel(stored.map(shift))})};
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
