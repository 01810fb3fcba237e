#include "passes/gradient/tape.h"

#include <utility>

#include "core/error.h"

namespace lamina::gradient {

Tape::Tape(Graph& graph, const std::vector<ValueId>& sources)
    : graph_(graph),
      forward_nodes_(graph.nodes.size()),
      needed_(graph.values.size()),
      gradients_(graph.values.size(), kAbsent),
      writers_(graph.values.size(), -1),
      twins_(graph.layers.size(), -1) {
  const auto need = [&](ValueId id) {
    needed_[id] = is_floating(graph.type(id).dtype) && graph.type(id).size() > 0;
  };
  const auto is_needed = [&](ValueId id) { return id != kAbsent && needed_[id]; };
  std::for_each(sources.begin(), sources.end(), need);
  for (int64_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId id : node.outputs) writers_[id] = index;
    if (std::none_of(node.inputs.begin(), node.inputs.end(), is_needed)) continue;
    std::for_each(node.outputs.begin(), node.outputs.end(), need);
    // Its integers stand for real numbers, so the way back must not end there in silence.
    if (is_op<Quantize>(&node)) needed_[node.output()] = true;
  }
}

void Tape::accumulate(ValueId value, ValueId gradient) {
  if (!needed_[value]) return;
  ValueId& sum = gradients_[value];
  sum = sum == kAbsent ? gradient : combine(Binary::Kind::add, sum, gradient);
}

void Tape::run() {
  for (size_t index = forward_nodes_; index-- > 0;) {
    const std::vector<ValueId>& outputs = graph_.nodes[index].outputs;
    const auto has_gradient = [&](ValueId id) { return gradients_[id] != kAbsent; };
    if (std::none_of(outputs.begin(), outputs.end(), has_gradient)) continue;
    enter(graph_.nodes[index]);
    with_context(graph_.describe(node_), [&] { differentiate(*this, gradients_[node_.output()]); });
  }
  layers_.clear();
}

ValueId Tape::gradient_of(ValueId value) {
  return gradients_[value] != kAbsent ? gradients_[value] : broadcast(scalar(0), shape(value));
}

void Tape::enter(const Node& node) {
  node_ = node;
  layers_.clear();
  for (const LayerId layer : node.layers) {
    if (twins_[layer] < 0) {
      twins_[layer] = static_cast<LayerId>(graph_.layers.size());
      SourceLayer twin = graph_.layers[layer];
      twin.parameters = 0;
      twin.backward = true;
      graph_.layers.push_back(std::move(twin));
    }
    layers_.push_back(twins_[layer]);
  }
}

const Node* Tape::writer(size_t input) const {
  const int64_t index = writers_[node_.inputs[input]];
  return index < 0 ? nullptr : &graph_.nodes[index];
}

bool Tape::needs(size_t input) const {
  return node_.input(input) != kAbsent && needed_[node_.inputs[input]];
}

void Tape::give(size_t input, ValueId gradient) {
  if (!needs(input)) return;
  const Shape from = shape(gradient);
  const Shape to = input_shape(input);
  const int added = static_cast<int>(from.size() - to.size());
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] != 1 && (axis < added || to[axis - added] == 1)) axes.push_back(axis);
  }
  accumulate(node_.inputs[input], reshape(reduce(Reduce::Kind::sum, gradient, axes), to));
}

ValueId Tape::take(size_t input) { return std::exchange(gradients_[node_.inputs[input]], kAbsent); }

std::vector<ValueId> Tape::add_all(Op op, std::vector<ValueId> inputs) {
  graph_.nodes.push_back(graph_.make_node(std::move(op), std::move(inputs), layers_));
  return graph_.nodes.back().outputs;
}

ValueId Tape::scalar(double value) {
  return constant(Tensor::of<float>({}, {static_cast<float>(value)}));
}

ValueId Tape::reshape(ValueId value, Shape to) {
  return shape(value) == to ? value : add(Reshape{std::move(to)}, {value});
}

ValueId Tape::broadcast(ValueId value, Shape to) {
  return shape(value) == to ? value : add(Broadcast{std::move(to)}, {value});
}

ValueId Tape::slice(ValueId value, int axis, int64_t start, int64_t count) {
  return shape(value)[axis] == count ? value : add(Slice{axis, start, count}, {value});
}

ValueId Tape::reduce(Reduce::Kind kind, ValueId value, std::vector<int> axes) {
  return axes.empty() ? value : add(Reduce{kind, std::move(axes)}, {value});
}

ValueId Tape::sum_to_axis(ValueId value, int axis) {
  const Shape from = shape(value);
  std::vector<int> others;
  for (int other = 0; other < std::ssize(from); ++other) {
    if (other != axis && from[other] != 1) others.push_back(other);
  }
  return reshape(reduce(Reduce::Kind::sum, value, others), {from[axis]});
}

ValueId Tape::as_float(ValueId value) {
  const bool is_float = value == kAbsent || graph_.type(value).dtype == DType::f32;
  return is_float ? value : add(Cast{DType::f32}, {value});
}

}  // namespace lamina::gradient
