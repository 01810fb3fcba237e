#include "passes/layout/wishes.h"

#include "backends/backend.h"
#include "passes/is_op.h"

namespace lamina {
namespace {

// The order in which the node would like one of its inputs, given the wish for its output.
std::optional<Order> wished_order(const Graph& graph, const Node& node, size_t index,
                                  const std::optional<Order>& output_order) {
  const TensorType& input = graph.type(node.inputs[index]);
  const TensorType& output = graph.type(node.output());
  if (const std::optional<int> axis = row_axis(graph, node)) {
    const bool in_rows =
        reads_rows(node, index) && (index != kData || !takes_planar_data(graph, node));
    return in_rows ? std::optional(channels_last_order(input.rank(), *axis)) : std::nullopt;
  }
  if (!output_order || is_op<MatMul, Reduce, Gather>(&node)) return std::nullopt;
  if (is_op<Reshape, Transpose>(&node)) {
    const auto view = input_view(node.op, input.shape, packed_view(output, *output_order));
    return view ? std::optional(order_of(*view)) : std::nullopt;
  }
  const bool passes_order_on = input.shape == output.shape || is_op<Slice, Concat, Pad>(&node);
  return passes_order_on ? output_order : std::nullopt;
}

void offer_to_host(const Graph& graph, const Node& node, std::vector<Wish>& wishes) {
  const auto has_home = [&](ValueId id) { return wishes[id].host != nullptr || wishes[id].port; };
  if (const auto* concat = op_of<Concat>(&node)) {
    int64_t start = 0;
    for (const ValueId part : node.inputs) {
      wishes[part].host = &node;
      wishes[part].start = start;
      start += graph.shape(part)[concat->axis];
    }
  } else if (is_op<Reshape, Transpose>(&node) && has_home(node.output()) &&
             !has_home(node.inputs[0])) {
    wishes[node.inputs[0]].host = &node;
  }
}

}  // namespace

std::optional<int> row_axis(const Graph& graph, const Node& node) {
  if (is_op<Conv, SplitConv, Pool, Lrn, Resize, RoiPool, RoiAlign, QuantizedConv, QuantizedPool,
            Moments, Normalize, NormalizeSums, NormalizeGradient, PoolGradient, LrnGradient,
            WeightGradient>(&node))
    return 1;
  if (is_op<Dense>(&node)) return graph.type(node.output()).rank() - 1;
  return std::nullopt;
}

bool reads_rows(const Node& node, size_t index) {
  return is_op<PoolGradient, LrnGradient, WeightGradient>(&node) || index == kData ||
         index == kResidual;
}

bool writes_rows(const Node& node) { return !is_op<Moments, NormalizeSums, WeightGradient>(&node); }

bool takes_planar_data(const Graph& graph, const Node& node) {
  const auto* conv = op_of<Conv>(&node);
  const auto* quantized = op_of<QuantizedConv>(&node);
  const bool ungrouped =
      conv != nullptr ? conv->groups == 1 : quantized != nullptr && quantized->groups == 1;
  return ungrouped && graph.shape(node.inputs[kData])[1] <= kMaxPlanarChannels;
}

std::vector<Wish> gather_wishes(const Graph& graph) {
  std::vector<Wish> wishes(graph.values.size());
  for (int32_t port = 0; port < std::ssize(graph.outputs); ++port) {
    wishes[graph.outputs[port].value].port = port;
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      if (node->inputs[index] == kAbsent) continue;
      if (auto order = wished_order(graph, *node, index, wishes[node->output()].order)) {
        wishes[node->inputs[index]].order = std::move(order);
      }
    }
    offer_to_host(graph, *node, wishes);
  }
  return wishes;
}

}  // namespace lamina
