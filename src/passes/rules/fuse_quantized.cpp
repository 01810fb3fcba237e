#include "graph/ops/clamp.h"
#include "passes/quantized.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

ValueId store_in_producer(Rewriter& rewriter, const Node& producer, const Quantization& steps) {
  Op op = producer.op;
  auto* conv = std::get_if<QuantizedConv>(&op);
  (conv != nullptr ? conv->output : std::get<QuantizedPool>(op).output) = steps;
  return rewriter.add(op, producer.inputs, producer.layers);
}

// Kernels that store bytes apply an activation by saturating, so it must be a clamp.
bool can_store(const Node* node) {
  const auto* conv = op_of<QuantizedConv>(node);
  if (conv == nullptr) return is_op<QuantizedPool>(node);
  return at_most_clamps(conv->activation);
}

// Whether a Quantize of the value would cost no step, or no floats.
bool comes_from_bytes(const Rewriter& rewriter, ValueId id) {
  return can_store(rewriter.sole_producer(id)) || dequantized_bytes(rewriter, id) != nullptr;
}

ValueId fuse_quantize(Rewriter& rewriter, const Node& node) {
  const auto* op = op_of<Quantize>(&node);
  if (op == nullptr || op->dtype != DType::u8) return kAbsent;
  if (const Node* data = dequantized_bytes(rewriter, node.inputs[0])) {
    const Quantization steps = op_of<Dequantize>(data)->data;
    if (steps == op->output) return data->inputs[0];
    if (rewriter.shape(node.output()).size() != 4) return kAbsent;
    // A pool of one cell changes the scale in one pass.
    return rewriter.add(QuantizedPool{{}, steps, op->output}, {data->inputs[0]}, node.layers);
  }
  const Node* producer = rewriter.sole_producer(node.inputs[0]);
  if (can_store(producer)) return store_in_producer(rewriter, *producer, op->output);
  if (!is_op<Reshape, Transpose, Concat>(producer)) return kAbsent;
  std::vector<ValueId> parts = producer->inputs;
  const auto gains = [&](ValueId part) { return comes_from_bytes(rewriter, part); };
  if (std::none_of(parts.begin(), parts.end(), gains)) return kAbsent;
  for (ValueId& part : parts) part = rewriter.add(*op, {part}, node.layers);
  return rewriter.add(producer->op, parts, producer->layers);
}

// A QuantizedConv that gives a value, with its float output, and with nothing after its bias yet.
struct OpenConv {
  const Node* node;
  QuantizedConv op;
};

std::optional<OpenConv> open_conv(const Rewriter& rewriter, ValueId id) {
  const Node* node = rewriter.sole_producer(id);
  const Node* stored = node != nullptr ? dequantized_bytes(rewriter, id) : nullptr;
  if (stored != nullptr) node = rewriter.sole_producer(stored->inputs[0]);
  const auto* conv = op_of<QuantizedConv>(node);
  if (conv == nullptr || !conv->activation.is_identity() || conv->before_residual ||
      node->input(kResidual) != kAbsent ||
      (stored != nullptr && conv->output != op_of<Dequantize>(stored)->data)) {
    return std::nullopt;
  }
  OpenConv open{node, *conv};
  std::swap(open.op.before_residual, open.op.output);
  return open;
}

ValueId fuse_stored_residual(Rewriter& rewriter, const Node& node) {
  const auto* sum = op_of<Binary>(&node);
  if (sum == nullptr || sum->kind != Binary::Kind::add ||
      rewriter.shape(node.inputs[0]) != rewriter.shape(node.inputs[1])) {
    return kAbsent;
  }
  std::optional<OpenConv> best;
  ValueId residual = kAbsent;
  const auto birth = [&](const OpenConv& conv) { return rewriter.birth(conv.node->inputs[kData]); };
  for (const int side : {0, 1}) {
    const std::optional<OpenConv> conv = open_conv(rewriter, node.inputs[side]);
    if (!conv || rewriter.constant(node.inputs[1 - side]) != nullptr) continue;
    if (best && birth(*best) >= birth(*conv)) continue;
    best = conv;
    residual = node.inputs[1 - side];
  }
  if (!best) return kAbsent;
  best->op.activation = sum->activation;
  if (const Node* stored = dequantized_bytes(rewriter, residual)) {
    best->op.residual = op_of<Dequantize>(stored)->data;
    residual = stored->inputs[0];
  }
  std::vector<ValueId> inputs = best->node->inputs;
  inputs[kResidual] = residual;
  return rewriter.add(best->op, inputs, best->node->layers);
}

ValueId fuse_stored_activation(Rewriter& rewriter, const Node& node) {
  const auto* unary = op_of<Unary>(&node);
  if (unary == nullptr || rewriter.graph().type(node.output()).dtype != DType::f32) return kAbsent;
  std::optional<OpenConv> conv = open_conv(rewriter, node.inputs[0]);
  if (!conv) return kAbsent;
  conv->op.activation = unary->function;
  return rewriter.add(conv->op, conv->node->inputs, conv->node->layers);
}

}  // namespace

void fuse_quantized(Graph& graph, bool fuse) {
  rewrite(
      graph,
      {fuse_quantize, fuse_stored_residual, fuse_stored_activation, merge_reshapes, remove_no_op},
      fuse);
}

}  // namespace lamina
