#include "optimizer/quantizer.h"

#include <cfloat>
#include <cmath>

#include "core/error.h"
#include "optimizer/storage.h"
#include "passes/constants.h"
#include "passes/is_op.h"
#include "runtime/plan.h"

namespace lamina::optimizer {
namespace {

constexpr double kMaxBias = 1 << 30;  // as an int32, which leaves room for the products

// The value in each slot. Unlike ids, slots agree between graphs that have the same nodes.
std::vector<ValueId> slots_of(const Graph& graph) {
  std::vector<ValueId> values;
  values.reserve(graph.inputs.size() + graph.nodes.size());
  for (const Port& input : graph.inputs) values.push_back(input.value);
  for (const Node& node : graph.nodes) values.push_back(node.output());
  return values;
}

template <class T>
std::vector<T> by_value(const Graph& graph, const std::vector<T>& by_slot) {
  std::vector<T> items(graph.values.size());
  const std::vector<ValueId> values = slots_of(graph);
  for (size_t slot = 0; slot < by_slot.size(); ++slot) items[values[slot]] = by_slot[slot];
  return items;
}

ValueId append(Graph& graph, Op op, std::vector<ValueId> inputs, std::vector<LayerId> layers = {}) {
  graph.nodes.push_back(graph.make_node(std::move(op), std::move(inputs), std::move(layers)));
  return graph.nodes.back().output();
}

ValueId store_and_restore(Graph& graph, ValueId id, const Quantization& steps) {
  return append(graph, Dequantize{steps}, {append(graph, Quantize{steps}, {id})});
}

Range extremes(std::span<const float> values) {
  Range range;
  for (const float value : values) {
    if (!std::isfinite(value)) fail("its weights hold {}, which cannot be quantised", value);
    range.low = value < range.low ? value : range.low;
    range.high = value > range.high ? value : range.high;
  }
  return range;
}

Tensor rounded(const Tensor& weights) {
  std::vector<float> values(weights.size());
  weights.read(0, std::span(values));
  const auto [scale, zero_point] = extremes(values).as_uint8();
  const auto lowest = static_cast<float>(-zero_point);
  for (float& value : values) {
    // Adding 0 turns -0 into 0, which would be a level of its own.
    value = std::clamp(std::nearbyint(value / scale), lowest, lowest + UINT8_MAX) * scale + 0.0F;
  }
  return Tensor::of(weights.shape(), values);
}

}  // namespace

Quantizer::Quantizer(const Subject& model, Mode mode, const Samples& samples)
    : model_(model), mode_(mode) {
  const Graph& graph = model.graph;
  if (mode == Mode::int8) calibrate(samples);
  std::vector<const Statistics*> seen;
  seen.reserve(statistics_.size());
  for (const Statistics& statistics : statistics_) seen.push_back(&statistics);
  seen = by_value(graph, seen);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const bool shrinks = mode != Mode::int8 && is_op<ConvTranspose>(&node) &&
                         graph.constant(node.inputs[kWeights]) != nullptr;
    if (!shrinks && !can_be_integer(graph, node)) continue;
    with_context(graph.describe(node),
                 [&] { layers_[index] = prepare(node, seen[node.inputs[kData]]); });
  }
}

void Quantizer::calibrate(const Samples& samples) {
  const Graph& graph = model_.graph;
  const Storage storage = plan_storage(graph, std::vector<bool>(graph.nodes.size()));
  const std::vector<ValueId> values = slots_of(graph);
  std::vector<size_t> slots;
  std::vector<ValueId> watched;
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (!storage.values[values[slot]].is_stored) continue;
    slots.push_back(slot);
    watched.push_back(values[slot]);
  }
  statistics_.resize(values.size());
  if (watched.empty()) return;
  const Plan plan(probed(graph, watched), model_.backend);
  samples([&](const Sample& sample) {
    const std::vector<Tensor> tensors = plan.run(sample);
    for (size_t index = 0; index < slots.size(); ++index) {
      const size_t slot = slots[index];
      const size_t ports = graph.inputs.size();
      with_context(
          slot < ports ? "the calibration input" : graph.describe(graph.nodes[slot - ports]),
          [&] { statistics_[slot].add(tensors[index]); });
    }
  });
  for (Statistics& statistics : statistics_) {
    statistics.finish();
    ranges_.push_back(statistics.range());
  }
}

Quantizer::Layer Quantizer::prepare(const Node& node, const Statistics* input) const {
  const Tensor& weights = *model_.graph.constant(node.inputs[kWeights]);
  if (mode_ == Mode::weights_rounded) return {rounded(weights)};
  const int64_t rows = weights.shape()[0];
  const int64_t depth = weights.shape()[1];
  const int64_t taps = weights.size() / rows / depth;
  const int64_t groups = is_op<Conv>(&node) ? op_of<Conv>(&node)->groups : 1;
  const Tensor* bias = model_.graph.constant(node.input(kBias));
  Layer layer{Tensor::uninitialized({DType::i8, weights.shape()})};
  if (input != nullptr)
    layer.bias = bias != nullptr ? read_doubles(*bias) : std::vector<double>(rows);
  const double input_scale = input != nullptr ? input->range().as_uint8().scale : 1;
  // A dense layer of pictures sums along their last axis, of which no means are kept.
  const bool corrects =
      input != nullptr && (is_op<Conv>(&node) || model_.graph.type(node.output()).rank() != 4);

  std::vector<float> row(depth * taps);
  int8_t* stored = layer.weights.mutable_values<int8_t>().data();
  for (int64_t index = 0; index < rows; ++index) {
    weights.read(index * std::ssize(row), std::span(row));
    const Range range = extremes(row);
    double least = FLT_MIN / input_scale;
    if (input != nullptr)
      least = std::max(least, std::abs(layer.bias[index]) / input_scale / kMaxBias);
    const auto scale = static_cast<float>(
        std::max<double>({std::max(range.high, -range.low) / INT8_MAX, least, FLT_MIN}));
    layer.scales.push_back(scale);
    const float* value = row.data();
    for (int64_t channel = 0; channel < depth; ++channel) {
      double lost = 0;
      for (const float* end = value + taps; value != end; ++value, ++stored) {
        *stored = static_cast<int8_t>(std::lrint(*value / scale));
        lost += *value - static_cast<float>(*stored) * scale;
      }
      if (corrects)
        layer.bias[index] += lost * input->channel_mean(index / (rows / groups) * depth + channel);
    }
  }
  return layer;
}

std::vector<size_t> Quantizer::layers() const {
  std::vector<size_t> nodes;
  nodes.reserve(layers_.size());
  for (const auto& layer : layers_) nodes.push_back(layer.first);
  return nodes;
}

// Appends what makes the node's weights and bias, but not the node.
void Quantizer::replace_weights(Graph& graph, Node& node, const Layer& layer,
                                std::optional<Quantization> input) const {
  node.inputs[kWeights] = graph.add_constant(layer.weights);
  if (layer.scales.empty()) return;
  const auto restore = [&](ValueId stored, const std::vector<float>& scales) {
    Shape shape(graph.type(stored).rank(), 1);
    shape[0] = std::ssize(scales);
    return append(graph, Dequantize{}, {stored, graph.add_constant(Tensor::of(shape, scales))},
                  node.layers);
  };
  node.inputs[kWeights] = restore(node.inputs[kWeights], layer.scales);
  if (!input) return;
  std::vector<float> scales = layer.scales;
  std::vector<int32_t> bias(scales.size());
  for (size_t row = 0; row < scales.size(); ++row) {
    scales[row] *= input->scale;
    bias[row] = static_cast<int32_t>(
        std::lrint(std::clamp<double>(layer.bias[row] / scales[row], -INT32_MAX, INT32_MAX)));
  }
  node.inputs.resize(std::max<size_t>(node.inputs.size(), kBias + 1));
  node.inputs[kBias] = restore(graph.add_constant(Tensor::of({std::ssize(bias)}, bias)), scales);
}

Graph Quantizer::apply(const Graph& graph, std::span<const size_t> kept) const {
  std::vector<bool> in_float(graph.nodes.size());
  for (const size_t index : kept) in_float[index] = true;
  const Storage storage =
      plan_storage(graph, mode_ == Mode::int8 ? in_float : std::vector(graph.nodes.size(), true));
  std::vector<Range> ranges = by_value(graph, ranges_);
  for (size_t id = 0; id < ranges.size(); ++id)
    ranges[storage.values[id].group].include(ranges[id]);
  const auto steps_of = [&](ValueId id) { return ranges[storage.values[id].group].as_uint8(); };

  Graph result = graph;
  result.nodes.clear();
  std::vector<ValueId> restored(graph.values.size(), kAbsent);
  const auto store = [&](ValueId id) {
    if (storage.values[id].is_stored) restored[id] = store_and_restore(result, id, steps_of(id));
  };
  for (const Port& input : graph.inputs) store(input.value);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node node = graph.nodes[index];
    const ValueId data = node.inputs[kData];
    for (ValueId& id : node.inputs) {
      if (id == kAbsent || restored[id] == kAbsent) continue;
      if (storage.reads_stored[index] || storage.values[id].is_only_stored) id = restored[id];
    }
    if (layers_.contains(index) && !in_float[index]) {
      replace_weights(result, node, layers_.at(index),
                      mode_ == Mode::int8 ? std::optional(steps_of(data)) : std::nullopt);
    }
    result.nodes.push_back(node);
    store(node.output());
  }
  return result;
}

// One graph has them all: each layer gets a quantised twin, which reads the float input.
std::vector<double> Quantizer::own_errors(std::span<const Sample> samples) const {
  Graph graph = model_.graph;
  const std::vector<Range> ranges = by_value(graph, ranges_);
  std::vector<ValueId> exact;
  std::vector<ValueId> quantized;
  for (const auto& [index, layer] : layers_) {
    Node node = model_.graph.nodes[index];
    std::optional<Quantization> steps;
    if (mode_ == Mode::int8) {
      steps = ranges[node.inputs[kData]].as_uint8();
      node.inputs[kData] = store_and_restore(graph, node.inputs[kData], *steps);
    }
    replace_weights(graph, node, layer, steps);
    exact.push_back(node.output());
    quantized.push_back(append(graph, node.op, node.inputs, node.layers));
  }
  return output_errors({probed(std::move(graph), quantized), model_.backend},
                       {probed(model_.graph, exact), model_.backend}, samples);
}

}  // namespace lamina::optimizer
