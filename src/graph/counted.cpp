#include "graph/counted.h"

#include "core/error.h"
#include "core/overloaded.h"

namespace lamina {
namespace {

using Axis = std::optional<int>;

int64_t cells_before(const Shape& shape, int axis) {
  return element_count({shape.begin(), shape.begin() + axis});
}

Axis reshaped_axis(const Shape& from, int axis, const Shape& to) {
  for (int candidate = 0; candidate < std::ssize(to); ++candidate) {
    if (to[candidate] == from[axis] && cells_before(to, candidate) == cells_before(from, axis)) {
      return candidate;
    }
  }
  return std::nullopt;
}

template <class... Ops>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

bool broadcasts(const Op& op) { return is_one_of<Unary, Binary, Affine, Select, Cast>(op); }

// Where `axis` of input `index` lies in the output, if the op keeps its cells apart and in order.
Axis carry(const Graph& graph, const Node& node, size_t index, int axis) {
  const Shape& from = graph.shape(node.inputs[index]);
  const Shape& to = graph.shape(node.output());
  const auto added = static_cast<int>(std::ssize(to) - std::ssize(from));
  const auto unless = [&](bool mixed) { return mixed ? Axis{} : axis; };
  if (broadcasts(node.op)) return axis + added;
  return std::visit(
      Overloaded{
          [&](const Reshape&) { return reshaped_axis(from, axis, to); },
          [&](const Transpose& op) -> Axis {
            return std::find(op.order.begin(), op.order.end(), axis) - op.order.begin();
          },
          [&](const Gather& op) -> Axis {
            if (index == 1) return op.axis + axis;
            return axis > op.axis ? axis + added : unless(axis == op.axis);
          },
          [&](const Slice& op) {
            return unless(op.axis == axis && (op.start != 0 || op.step != 1 || op.count < 2));
          },
          [&](const Concat& op) { return unless(op.axis == axis); },
          [&](const Softmax& op) { return unless(op.axis == axis); },
          [&](const TopK& op) { return unless(op.axis == axis); },
          [&](const Reduce& op) {
            return unless(std::find(op.axes.begin(), op.axes.end(), axis) != op.axes.end());
          },
          [](const auto&) { return Axis{}; },
      },
      node.op);
}

// Whether an input with no count holds something for each cell of the output's counted axis.
bool spans(const Graph& graph, const Node& node, size_t index, int axis) {
  if (!broadcasts(node.op)) return is_one_of<Concat>(node.op);
  const TensorType& input = graph.type(node.inputs[index]);
  const int own_axis = axis - (graph.type(node.output()).rank() - input.rank());
  return own_axis >= 0 && input.shape[own_axis] != 1;
}

Tensor first_cells(const Tensor& tensor, int axis, int64_t count) {
  TensorType type = tensor.type();
  const int64_t room = type.shape[axis];
  type.shape[axis] = std::min(count, room);
  Tensor kept = Tensor::uninitialized(type);
  const int64_t blocks = kept.size() == 0 ? 0 : cells_before(type.shape, axis);
  for (int64_t block = 0; block < blocks; ++block) {
    const size_t bytes = kept.byte_size() / blocks;
    tensor.read_bytes(block * (tensor.size() / blocks),
                      {kept.mutable_data() + block * bytes, bytes});
  }
  return kept;
}

}  // namespace

std::optional<CountedAxis> follow_counted_axis(
    const Graph& graph, const Node& node, const std::vector<std::optional<CountedAxis>>& inputs) {
  std::optional<CountedAxis> result;
  bool mixed = false;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) continue;
    const Axis axis = carry(graph, node, index, inputs[index]->axis);
    const CountedAxis own{axis.value_or(0), inputs[index]->count};
    mixed = mixed || !axis || (result && *result != own);
    result = own;
  }
  for (size_t index = 0; index < inputs.size() && result && !mixed; ++index) {
    mixed = !inputs[index] && spans(graph, node, index, result->axis);
  }
  if (mixed) {
    fail(
        "the length of its input depends on the data, and such a list may only be worked on "
        "entry by entry; --outputs can cut the model before this layer");
  }
  if (is_one_of<NonMaxSuppression, DetectionOutput>(node.op))
    return CountedAxis{0, node.outputs[1]};
  return result;
}

std::vector<TensorInfo> visible_outputs(const Graph& graph) {
  std::vector<Shape> shapes;
  for (const Port& port : graph.outputs) {
    shapes.push_back(graph.shape(port.value));
    if (port.counts) shapes[port.counts->output][port.counts->axis] = kFreeDim;
  }
  std::vector<TensorInfo> outputs;
  for (size_t index = 0; index < shapes.size(); ++index) {
    const Port& port = graph.outputs[index];
    if (!port.counts) outputs.push_back({port.name, graph.type(port.value).dtype, shapes[index]});
  }
  return outputs;
}

std::vector<Tensor> trim_outputs(const std::vector<Port>& ports, std::vector<Tensor> tensors) {
  for (size_t index = 0; index < ports.size(); ++index) {
    if (const auto& counts = ports[index].counts) {
      Tensor& output = tensors[counts->output];
      output = first_cells(output, counts->axis, tensors[index].values<int64_t>()[0]);
    }
  }
  std::vector<Tensor> visible;
  for (size_t index = 0; index < ports.size(); ++index) {
    if (!ports[index].counts) visible.push_back(std::move(tensors[index]));
  }
  return visible;
}

}  // namespace lamina
