#include "graph/builder.h"

#include "core/limits.h"

namespace lamina {

void GraphBuilder::begin_layer(std::string name, std::string type) {
  if (graph_.layers.size() == kMaxNodes) fail("the model has more than {} layers", kMaxNodes);
  graph_.layers.push_back({std::move(name), std::move(type)});
}

ValueId GraphBuilder::input(std::string name, TensorType type) {
  const ValueId id = graph_.add_value(std::move(type));
  graph_.inputs.push_back({std::move(name), id});
  return id;
}

ValueId GraphBuilder::add(Op op, std::vector<ValueId> inputs) {
  if (graph_.nodes.size() == kMaxNodes) fail("the model has more than {} ops", kMaxNodes);
  std::vector<LayerId> layers;
  if (!graph_.layers.empty()) layers.push_back(static_cast<LayerId>(graph_.layers.size() - 1));
  graph_.nodes.push_back(graph_.make_node(std::move(op), std::move(inputs), std::move(layers)));
  const Node& node = graph_.nodes.back();
  std::vector<std::optional<CountedAxis>> axes;
  axes.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) axes.push_back(counted_axis(input));
  if (const std::optional<CountedAxis> axis = follow_counted_axis(graph_, node, axes)) {
    counted_axes_.resize(graph_.values.size());
    counted_axes_[node.output()] = axis;
  }
  return node.output();
}

std::optional<CountedAxis> GraphBuilder::counted_axis(ValueId value) const {
  return value != kAbsent && value < std::ssize(counted_axes_) ? counted_axes_[value]
                                                               : std::nullopt;
}

void GraphBuilder::output(std::string name, ValueId value) {
  graph_.outputs.push_back({std::move(name), value});
}

ValueId GraphBuilder::parameter(std::string name, Tensor tensor, std::optional<int> blob) {
  const auto [entry, is_new] =
      parameters_.try_emplace({name, tensor.shape()}, graph_.parameters.size());
  if (is_new) graph_.parameters.push_back({std::move(name), constant(std::move(tensor))});
  Parameter& known = graph_.parameters[entry->second];
  if (blob) known.blobs.push_back({static_cast<LayerId>(graph_.layers.size() - 1), *blob});
  follows_parameters_.insert(known.value);
  return known.value;
}

ValueId GraphBuilder::folded(Op op, std::vector<ValueId> inputs, Tensor result) {
  const ValueId id = constant(std::move(result));
  const auto follows = [&](ValueId input) { return follows_parameters_.contains(input); };
  if (std::any_of(inputs.begin(), inputs.end(), follows)) {
    graph_.derivations.push_back({std::move(op), std::move(inputs), {id}});
    follows_parameters_.insert(id);
  }
  return id;
}

ValueId GraphBuilder::reshape(ValueId value, Shape shape) {
  if (graph_.shape(value) == shape) return value;
  if (const Tensor* tensor = graph_.constant(value)) {
    return folded(Reshape{shape}, {value}, tensor->reshaped(shape));
  }
  return add(Reshape{std::move(shape)}, {value});
}

Graph GraphBuilder::finish() && {
  for (size_t index = 0, visible = graph_.outputs.size(); index < visible; ++index) {
    if (const std::optional<CountedAxis> axis = counted_axis(graph_.outputs[index].value)) {
      graph_.outputs.push_back(
          {graph_.outputs[index].name + "/count", axis->count, Port::Counts{index, axis->axis}});
    }
  }
  verify(graph_);
  return std::move(graph_);
}

}  // namespace lamina
