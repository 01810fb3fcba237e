#include <map>

#include "passes/is_op.h"
#include "passes/layout/placer.h"

namespace lamina {
namespace {

// Whether the kernel rearranges this input by itself, whatever its strides.
bool packs_input(const Node& node, size_t index) {
  return index == kWeights && is_op<Conv, Dense>(&node);
}

// Walks the nodes in running order, turning each into views or steps.
class Layout {
 public:
  explicit Layout(const Graph& graph)
      : graph_(graph),
        placer_(graph, program_.buffers),
        places_(graph.values.size()),
        producers_(graph.values.size()) {}

  Program run() && {
    for (int32_t port = 0; port < std::ssize(graph_.inputs); ++port) {
      places_[graph_.inputs[port].value] = {placer_.input(port)};
    }
    // An output is delivered as soon as it exists, which frees its memory, and lets it be used.
    std::multimap<ValueId, int32_t> ports;
    for (int32_t port = 0; port < std::ssize(graph_.outputs); ++port) {
      ports.emplace(graph_.outputs[port].value, port);
    }
    const auto deliver = [&](ValueId id) {
      while (const auto port = ports.extract(id))
        copy(id, placer_.output(port.mapped()), producers_[id]);
    };
    for (const Node& node : graph_.nodes) {
      for (const ValueId output : node.outputs) producers_[output] = &node;
      if (!is_empty(node.output())) add_node(node);
      for (const ValueId output : node.outputs) deliver(output);
    }
    for (const Port& port : graph_.outputs) deliver(port.value);
    return std::move(program_);
  }

 private:
  bool is_empty(ValueId id) const { return graph_.type(id).size() == 0; }
  bool in_memory(ValueId id) const { return !places_[id].empty() && !is_empty(id); }

  void add_node(const Node& node) {
    if (is_op<Concat>(&node)) {
      add_concat(node);
    } else if (is_op<Reshape>(&node)) {
      places_[node.output()] = {reshape(node)};
    } else if (is_op<Transpose, Slice, Broadcast>(&node)) {
      places_[node.output()] = {view(node)};
    } else {
      add_step(node);
    }
  }

  Place view(const Node& node) {
    const ValueId input = node.inputs[0];
    const Order order = dense_order(graph_.type(input).rank());
    Place place = require(input, node, order, [](const View&) { return true; });
    if (const auto* slice = op_of<Slice>(&node)) return place.sliced(*slice);
    if (const auto* transpose = op_of<Transpose>(&node)) {
      return {place.address, transposed(place.view, transpose->order)};
    }
    const TensorType& type = graph_.type(node.output());
    return {place.address, {type, broadcast_strides(place.view, type.shape)}};
  }

  Place reshape(const Node& node) {
    const ValueId input = node.inputs[0];
    const ValueId output = node.output();
    const TensorType& type = graph_.type(output);
    for (const Place& place : places_[input]) {
      if (auto view = reshaped(place.view, type.shape)) return {place.address, std::move(*view)};
    }
    // Copy into the output's memory, seen in the input's shape.
    const auto as_input = [&](const View& view) { return reshaped(view, graph_.shape(input)); };
    Order order = placer_.wished_order(output).value_or(dense_order(type.rank()));
    if (!as_input(packed_view(type, order))) order = dense_order(type.rank());
    Place place = destination(output, order, as_input);
    copy(input, {place.address, as_input(place.view).value()}, &node);
    return place;
  }

  void add_concat(const Node& node) {
    const int axis = std::get<Concat>(node.op).axis;
    const Place whole = placer_.concatenation(node.output(), natural_order(node));
    int64_t start = 0;
    for (const ValueId part : node.inputs) {
      const int64_t count = graph_.shape(part)[axis];
      copy(part, whole.sliced({axis, start, count}), &node);
      start += count;
    }
    places_[node.output()] = {whole};
  }

  void add_step(const Node& node) {
    const std::optional<int> axis = row_axis(graph_, node);
    const auto in_rows = [&](ValueId id) {
      return channels_last_order(graph_.type(id).rank(), *axis);
    };
    const auto fits = [&](const View& view) { return !axis || row_pitch(view, *axis) != 0; };

    ProgramStep step{.task = {node.op}, .layers = node.layers};
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId id = node.inputs[index];
      if (id != kAbsent && axis && reads_rows(node, index)) {
        const bool planar = index == kData && takes_planar_data(graph_, node);
        add_input(step, require(id, node, in_rows(id), [&](const View& view) {
                    return fits(view) || (planar && is_dense(view));
                  }));
      } else if (id != kAbsent && axis && in_memory(id) && !packs_input(node, index)) {
        add_input(step, require(id, node, dense_order(graph_.type(id).rank()), is_dense));
      } else {
        add_input(step, id);
      }
    }
    for (const ValueId id : node.outputs) {
      const bool is_count = graph_.type(id).rank() == 0;  // a scalar beside a list has no order
      places_[id] = {writes_rows(node) && !is_count
                         ? destination(id, axis ? in_rows(id) : natural_order(node), fits)
                         : destination(id, dense_order(graph_.type(id).rank()), is_dense)};
      add_output(step, places_[id].front());
    }
    program_.steps.push_back(std::move(step));
  }

  // For an op that takes any strides: the order of its largest input.
  Order natural_order(const Node& node) const {
    const int rank = graph_.type(node.output()).rank();
    const std::optional<Order>& wished = placer_.wished_order(node.output());
    if (is_op<MatMul>(&node)) return dense_order(rank);
    const View* largest = nullptr;
    std::pair<int64_t, bool> best{0, false};  // among equals, one in the wished order wins
    for (const ValueId id : node.inputs) {
      if (id == kAbsent || !in_memory(id) || graph_.type(id).rank() != rank) continue;
      const View& view = places_[id].front().view;
      const std::pair score{stored_size(view), wished && follows(view, *wished)};
      if (score <= best) continue;
      best = score;
      largest = &view;
    }
    if (largest == nullptr || best.second) return wished.value_or(dense_order(rank));
    return order_of(*largest);
  }

  // Memory to write a value to: its home if that fits, or else a new buffer.
  template <class Fits>
  Place destination(ValueId id, const Order& order, Fits fits) {
    const std::optional<Place> home = placer_.home(id, order);
    return home && fits(home->view) ? *home : placer_.allocate(graph_.type(id), order);
  }

  // Memory to read a value from: a place that it has, or else a new copy in `order`.
  template <class Fits>
  Place require(ValueId id, const Node& reader, const Order& order, Fits fits) {
    for (const Place& place : places_[id]) {
      if (fits(place.view)) return place;
    }
    const bool is_view = is_op<Reshape, Transpose, Slice, Broadcast>(producers_[id]);
    Place place = placer_.allocate(graph_.type(id), order);
    copy(id, place, is_view ? producers_[id] : &reader);
    return place;
  }

  // Adds a step, credited to `cause`, unless the value is there already.
  void copy(ValueId id, const Place& to, const Node* cause) {
    // Few are ever of use, and a value may be copied thousands of times.
    constexpr size_t kMaxPlaces = 8;
    std::vector<Place>& places = places_[id];
    const auto is_target = [&](const Place& place) { return place.is(to); };
    if (is_empty(id) || std::any_of(places.begin(), places.end(), is_target)) return;
    ProgramStep step{.task = {Copy{}}};
    if (cause != nullptr && !cause->layers.empty()) step.layers = {cause->layers.front()};
    add_input(step, id);
    add_output(step, to);
    program_.steps.push_back(std::move(step));
    if (places.size() < kMaxPlaces) places.push_back(to);
  }

  void add_input(ProgramStep& step, ValueId id) const {
    std::optional<Operand> operand;
    if (id != kAbsent) {
      const Tensor* constant = graph_.constant(id);
      if (constant == nullptr && !is_empty(id)) return add_input(step, places_[id].front());
      const TensorType& type = graph_.type(id);
      operand = {dense_view(type), constant != nullptr ? *constant : Tensor::zeros(type)};
    }
    step.task.inputs.push_back(std::move(operand));
    step.inputs.emplace_back();
  }

  static void add_input(ProgramStep& step, const Place& place) {
    step.task.inputs.emplace_back(Operand{place.view});
    step.inputs.push_back(place.address);
  }

  static void add_output(ProgramStep& step, const Place& place) {
    step.task.outputs.push_back(place.view);
    step.outputs.push_back(place.address);
  }

  const Graph& graph_;
  Program program_;
  Placer placer_;
  std::vector<std::vector<Place>> places_;  // of each value: where it was written, then its copies
  std::vector<const Node*> producers_;
};

}  // namespace

Program lay_out(const Graph& graph) {
  Program program = Layout(graph).run();
  reuse_in_place(program);
  return program;
}

}  // namespace lamina
