#include <cmath>

#include "passes/constants.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

constexpr int kAnyAxis = -1;

// One number for each cell of an axis, or one for all.
struct PerChannel {
  std::vector<double> values;
  int axis = kAnyAxis;

  double operator[](size_t channel) const { return values[axis == kAnyAxis ? 0 : channel]; }
  bool runs_along(int other) const { return axis == kAnyAxis || axis == other; }
  bool all_are(double number) const {
    return std::all_of(values.begin(), values.end(), [&](double value) { return value == number; });
  }
};

// y = activation(input scale + shift), with finite constants that vary along one axis at most.
struct ChannelMap {
  ValueId input = kAbsent;
  PerChannel scale{{1}};
  PerChannel shift{{-0.0}};  // adding this keeps even the sign of zero
  Activation activation;

  int axis() const { return std::max(scale.axis, shift.axis); }
  bool runs_along(int other) const { return scale.runs_along(other) && shift.runs_along(other); }
  size_t channels() const { return std::max(scale.values.size(), shift.values.size()); }
};

bool fits_float(double value) { return value == 0 || std::isnormal(static_cast<float>(value)); }

std::optional<PerChannel> per_channel(const Tensor* tensor, int rank) {
  constexpr int64_t kMaxChannels = 1 << 15;
  if (tensor == nullptr || tensor->dtype() != DType::f32 || tensor->size() == 0 ||
      tensor->size() > kMaxChannels) {
    return std::nullopt;
  }
  const Shape& shape = tensor->shape();
  const auto longest = std::find(shape.begin(), shape.end(), tensor->size());
  if (tensor->size() > 1 && longest == shape.end()) return std::nullopt;
  PerChannel result{read_doubles(*tensor)};
  if (tensor->size() > 1) result.axis = rank - static_cast<int>(shape.end() - longest);
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!std::all_of(result.values.begin(), result.values.end(), is_finite)) return std::nullopt;
  return result;
}

std::optional<ChannelMap> binary_map(const Rewriter& rewriter, const Node& node, int rank) {
  using Kind = Binary::Kind;
  const auto& [kind, activation] = std::get<Binary>(node.op);
  const int side = rewriter.constant(node.inputs[1]) != nullptr ? 1 : 0;
  if (kind > Kind::divide || (kind == Kind::divide && side == 0)) return std::nullopt;
  std::optional<PerChannel> operand = per_channel(rewriter.constant(node.inputs[side]), rank);
  if (!operand) return std::nullopt;
  ChannelMap map{.input = node.inputs[1 - side], .activation = activation};
  if (kind == Kind::subtract && side == 0) map.scale = {{-1}};
  for (double& value : operand->values) {
    if (kind == Kind::subtract && side == 1) value = -value;
    if (kind == Kind::divide) value = 1 / value;
    if (kind == Kind::divide && !fits_float(value)) return std::nullopt;
  }
  (kind == Kind::add || kind == Kind::subtract ? map.shift : map.scale) = std::move(*operand);
  return map;
}

std::optional<ChannelMap> channel_map(const Rewriter& rewriter, const Node* node) {
  if (!is_op<Binary, Affine>(node)) return std::nullopt;
  const Shape shape = rewriter.shape(node->output());
  const int rank = static_cast<int>(shape.size());
  std::optional<ChannelMap> map;
  if (const auto* affine = op_of<Affine>(node)) {
    const auto scale = per_channel(rewriter.constant(node->inputs[1]), rank);
    const auto shift = per_channel(rewriter.constant(node->inputs[2]), rank);
    if (scale && shift) map = {node->inputs[0], *scale, *shift, affine->activation};
  } else {
    map = binary_map(rewriter, *node, rank);
  }
  const bool valid = map && map->runs_along(map->axis()) && rewriter.shape(map->input) == shape;
  return valid ? map : std::nullopt;
}

ValueId add_affine(Rewriter& rewriter, const ChannelMap& map, const std::vector<LayerId>& layers) {
  if (map.scale.all_are(1) && map.shift.all_are(0)) {
    return rewriter.add(Unary{map.activation}, {map.input}, layers);
  }
  const size_t rank = rewriter.shape(map.input).size();
  const auto constant = [&](const PerChannel& operand) {
    Shape shape(rank, 1);
    if (operand.axis != kAnyAxis) shape[operand.axis] = std::ssize(operand.values);
    return rewriter.add_constant(float_tensor(shape, operand.values));
  };
  return rewriter.add(Affine{map.activation}, {map.input, constant(map.scale), constant(map.shift)},
                      layers);
}

// In (x - m) s, x may lie so near a large m that x s - m s would lose most of the result's digits.
// The limit leaves room for the means of 8-bit pixels.
bool merges_accurately(double first_shift, double second_scale) {
  constexpr double kMaxShift = 256;
  return std::abs(second_scale) == 1 ||
         std::abs(first_shift) * std::max(std::abs(second_scale), 1.0) <= kMaxShift;
}

bool is_constant_or_absent(const Rewriter& rewriter, ValueId id) {
  return id == kAbsent || rewriter.constant(id) != nullptr;
}

// Conv, Dense and LayerNorm all end by multiplying by input 1 and adding input 2, both of which
// have the channels on their first axis. Returns the node's inputs with the map applied to those
// two.
std::optional<std::vector<ValueId>> mapped_inputs(Rewriter& rewriter, const Node& node, int axis,
                                                  const ChannelMap& map) {
  if (!map.runs_along(axis) || !is_constant_or_absent(rewriter, node.input(kWeights)) ||
      !is_constant_or_absent(rewriter, node.input(kBias))) {
    return std::nullopt;
  }
  const int64_t channels = rewriter.shape(node.output())[axis];
  if (channels > (1 << 20)) return std::nullopt;  // only a broken file asks for such tables
  const Tensor* old_bias = rewriter.constant(node.input(kBias));
  std::vector<double> bias = old_bias ? read_doubles(*old_bias) : std::vector<double>(channels);
  std::vector<double> factors(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    factors[channel] = map.scale[channel];
    bias[channel] = bias[channel] * map.scale[channel] + map.shift[channel];
  }
  std::vector<ValueId> inputs{node.inputs[kData], node.input(kWeights), kAbsent};
  if (!map.scale.all_are(1)) {
    const Tensor* weights = rewriter.constant(inputs[kWeights]);
    inputs[kWeights] = rewriter.add_constant(weights ? scale_rows(*weights, std::move(factors))
                                                     : float_tensor({channels}, factors));
  }
  inputs[kBias] = rewriter.add_constant(float_tensor({channels}, bias));
  return inputs;
}

// Makes the producer of a ChannelMap's input do the map's work.
template <class FindAxis>
ValueId fold_map(Rewriter& rewriter, const Node& node, FindAxis find_axis) {
  const std::optional<ChannelMap> map = channel_map(rewriter, &node);
  const Node* target = map ? rewriter.sole_producer(map->input) : nullptr;
  const std::optional<int> axis = target != nullptr ? find_axis(*target) : std::nullopt;
  const auto inputs = axis ? mapped_inputs(rewriter, *target, *axis, *map) : std::nullopt;
  if (!inputs) return kAbsent;
  const ValueId result = rewriter.add(target->op, *inputs, target->layers);
  if (map->activation.is_identity()) return result;
  return rewriter.add(Unary{map->activation}, {result}, node.layers);
}

}  // namespace

ValueId binary_to_affine(Rewriter& rewriter, const Node& node) {
  // A quotient on its own stays exact: x (1 / c) may fall just short of a whole number.
  const auto* binary = op_of<Binary>(&node);
  if (binary == nullptr || binary->kind == Binary::Kind::divide) return kAbsent;
  const std::optional<ChannelMap> map = channel_map(rewriter, &node);
  return map ? add_affine(rewriter, *map, node.layers) : kAbsent;
}

ValueId merge_affines(Rewriter& rewriter, const Node& node) {
  const std::optional<ChannelMap> second = channel_map(rewriter, &node);
  const Node* earlier = second ? rewriter.sole_producer(second->input) : nullptr;
  const std::optional<ChannelMap> first = channel_map(rewriter, earlier);
  if (!first || !first->activation.is_identity()) return kAbsent;
  const int axis = std::max(first->axis(), second->axis());
  if (!first->runs_along(axis) || !second->runs_along(axis)) return kAbsent;

  ChannelMap both{first->input, {{}, axis}, {{}, axis}, second->activation};
  for (size_t channel = 0; channel < std::max(first->channels(), second->channels()); ++channel) {
    const double scale = first->scale[channel] * second->scale[channel];
    const double shift = first->shift[channel] * second->scale[channel] + second->shift[channel];
    if (!fits_float(scale) || !std::isfinite(static_cast<float>(shift)) ||
        !merges_accurately(first->shift[channel], second->scale[channel])) {
      return kAbsent;
    }
    both.scale.values.push_back(scale);
    both.shift.values.push_back(shift);
  }
  return add_affine(rewriter, both, earlier->layers);
}

ValueId affine_into_weights(Rewriter& rewriter, const Node& node) {
  return fold_map(rewriter, node, [&](const Node& target) -> std::optional<int> {
    if (!takes_residual(&target)) return std::nullopt;
    return is_op<Conv>(&target) ? 1 : rewriter.graph().type(target.output()).rank() - 1;
  });
}

ValueId affine_into_layer_norm(Rewriter& rewriter, const Node& node) {
  return fold_map(rewriter, node, [](const Node& target) -> std::optional<int> {
    const auto* norm = op_of<LayerNorm>(&target);
    return norm != nullptr ? std::optional(norm->axis) : std::nullopt;
  });
}

}  // namespace lamina
