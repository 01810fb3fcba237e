#include "passes/layout/placer.h"

#include "passes/is_op.h"

namespace lamina {
namespace {

// The order that a host's output has if its input has `order`.
Order order_in_host(const Graph& graph, const Node& host, const Order& order) {
  if (is_op<Concat>(&host)) return order;
  const View input = packed_view(graph.type(host.inputs[0]), order);
  if (const auto* transpose = op_of<Transpose>(&host)) {
    return order_of(transposed(input, transpose->order));
  }
  const TensorType& output = graph.type(host.output());
  return order_of(reshaped(input, output.shape).value_or(dense_view(output)));
}

}  // namespace

Place Place::sliced(const Slice& slice) const {
  Place part = *this;
  int64_t& stride = part.view.strides[slice.axis];
  part.address.offset += slice.start * stride * static_cast<int64_t>(size_of(view.dtype));
  part.view.shape[slice.axis] = slice.count;
  if (slice.count > 1) stride *= slice.step;
  return part;
}

Placer::Placer(const Graph& graph, std::vector<Buffer>& buffers)
    : graph_(graph),
      buffers_(buffers),
      wishes_(gather_wishes(graph)),
      is_concatenation_(graph.values.size()),
      settled_(graph.values.size()),
      homes_(graph.values.size()) {
  for (int32_t port = 0; port < std::ssize(graph.outputs); ++port) {
    const TensorType& type = graph.type(graph.outputs[port].value);
    outputs_.push_back(add_buffer(Location::Space::output, port, dense_view(type)));
  }
  for (const Node& node : graph.nodes) is_concatenation_[node.output()] = is_op<Concat>(&node);
}

Place Placer::input(int32_t port) {
  const TensorType& type = graph_.type(graph_.inputs[port].value);
  return add_buffer(Location::Space::input, port, dense_view(type));
}

Place Placer::allocate(const TensorType& type, const Order& order) {
  return add_buffer(Location::Space::arena, 0, packed_view(type, order));
}

std::optional<Place> Placer::home(ValueId id, Order order) {
  // Hosts nest to any depth. Walk out to the first that is settled, then settle them inwards.
  std::vector<std::pair<ValueId, Order>> unsettled;
  for (ValueId value = id; !settled_[value];) {
    order = wished_order(value).value_or(order);
    unsettled.emplace_back(value, order);
    const Node* host = wishes_[value].host;
    if (host == nullptr) break;
    order = order_in_host(graph_, *host, order);
    value = host->output();
  }
  for (; !unsettled.empty(); unsettled.pop_back()) {
    settle(unsettled.back().first, unsettled.back().second);
  }
  return homes_[id];
}

const Place& Placer::concatenation(ValueId id, const Order& order) {
  home(id, order);
  return homes_[id].value();
}

Place Placer::add_buffer(Location::Space space, int32_t port, View view) {
  buffers_.push_back({space, port, view.byte_size()});
  return {{static_cast<BufferId>(buffers_.size() - 1), 0}, std::move(view)};
}

void Placer::settle(ValueId id, const Order& order) {
  settled_[id] = true;
  std::optional<Place> place = offer(id);
  if (place && (!wished_order(id) || follows(place->view, order))) {
    homes_[id] = std::move(place);
  } else if (is_concatenation_[id]) {
    homes_[id] = allocate(graph_.type(id), order);
  }
}

std::optional<Place> Placer::offer(ValueId id) const {
  const Wish& wish = wishes_[id];
  if (wish.host == nullptr) return wish.port ? std::optional(output(*wish.port)) : std::nullopt;
  const std::optional<Place>& whole = homes_[wish.host->output()];
  if (!whole) return std::nullopt;
  const Shape& shape = graph_.shape(id);
  if (const auto* concat = op_of<Concat>(wish.host)) {
    return whole->sliced({concat->axis, wish.start, shape[concat->axis]});
  }
  const std::optional<View> view = input_view(wish.host->op, shape, whole->view);
  return view ? std::optional(Place{whole->address, *view}) : std::nullopt;
}

}  // namespace lamina
