#include "passes/constants.h"
#include "passes/quantized.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

constexpr int32_t kSignOffset = 128;

Quantization as_unsigned(const Quantization& steps) {
  return {steps.scale, steps.zero_point + kSignOffset};
}

// The op that does on uint8 what the node does on int8, if there is one.
std::optional<Op> unsigned_op(const Node& node) {
  if (const auto* op = op_of<Dequantize>(&node)) return Dequantize{as_unsigned(op->data)};
  if (is_op<Reshape, Transpose, Slice, Concat>(&node)) return node.op;
  return std::nullopt;
}

// Gives each int8 activation a uint8 twin for Dequantize to read. What no other op needs then goes.
void shift_to_unsigned(Graph& graph) {
  std::vector<ValueId> twins(graph.values.size(), kAbsent);
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    std::optional<Op> op;
    std::vector<ValueId> inputs = node.inputs;
    if (const auto* quantize = op_of<Quantize>(&node); quantize && quantize->dtype == DType::i8) {
      op = Quantize{as_unsigned(quantize->output)};
    } else {
      for (ValueId& id : inputs) id = id == kAbsent ? kAbsent : twins[id];
      if (std::count(inputs.begin(), inputs.end(), kAbsent) == 0) op = unsigned_op(node);
    }
    if (op && is_op<Dequantize>(&node)) {
      node = {*op, inputs, node.outputs, node.layers};
    } else if (op) {
      nodes.push_back(graph.make_node(*op, inputs, node.layers));
      twins[node.output()] = nodes.back().output();
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

// The Dequantize that makes these weights, if one does.
const Node* stored_weights(const Rewriter& rewriter, ValueId id) {
  const Node* node = rewriter.writer(id);
  const bool is_constant =
      is_op<Dequantize>(node) && rewriter.constant(node->inputs[0]) != nullptr &&
      (node->input(1) == kAbsent || rewriter.constant(node->inputs[1]) != nullptr);
  return is_constant ? node : nullptr;
}

// Whether the weights have one scale, or one for each index of their first axis.
bool scales_rows(const Rewriter& rewriter, const Node& weights) {
  if (weights.input(1) == kAbsent) return true;
  const Shape shape = rewriter.shape(weights.inputs[1]);
  return element_count(shape) == 1 || (shape.size() == rewriter.shape(weights.output()).size() &&
                                       element_count(shape) == shape[0]);
}

ValueId view_of_stored_weights(Rewriter& rewriter, const Node& node) {
  const Node* weights = stored_weights(rewriter, node.inputs[0]);
  if (!is_op<Transpose, Reshape>(&node) || weights == nullptr) return kAbsent;
  const Shape from = rewriter.shape(node.inputs[0]);
  const Shape to = rewriter.shape(node.output());
  ValueId scales = weights->input(1);
  if (scales != kAbsent) {
    Shape shape = rewriter.shape(scales);
    if (shape.size() != from.size() || to.empty()) return kAbsent;
    if (is_op<Transpose>(&node)) {
      scales = rewriter.add(node.op, {scales}, {});
    } else if (scales_rows(rewriter, *weights) && from[0] == to[0]) {
      shape.resize(to.size(), 1);
      scales = rewriter.add(Reshape{shape}, {scales}, {});
    } else {
      return kAbsent;
    }
  }
  return rewriter.add(weights->op, {rewriter.add(node.op, {weights->inputs[0]}, {}), scales},
                      weights->layers);
}

ValueId stored_matmul_to_dense(Rewriter& rewriter, const Node& node) {
  if (!is_op<MatMul>(&node) || stored_weights(rewriter, node.inputs[1]) == nullptr ||
      rewriter.shape(node.inputs[1]).size() != 2) {
    return kAbsent;
  }
  const ValueId weights = rewriter.add(Transpose{{1, 0}}, {node.inputs[1]}, node.layers);
  return rewriter.add(Dense{}, {node.inputs[0], weights}, node.layers);
}

// Elements are moved while they are still bytes.
ValueId move_before_dequantize(Rewriter& rewriter, const Node& node) {
  const Node* first = dequantized_bytes(rewriter, node.inputs[0]);
  if (!is_op<Reshape, Transpose, Slice, Concat, Pad>(&node) || first == nullptr) return kAbsent;
  const Quantization steps = op_of<Dequantize>(first)->data;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& id : inputs) {
    const Node* part = dequantized_bytes(rewriter, id);
    if (part == nullptr || op_of<Dequantize>(part)->data != steps) return kAbsent;
    id = part->inputs[0];
  }
  Op op = node.op;
  if (auto* pad = std::get_if<Pad>(&op)) {
    if (pad->value != 0) return kAbsent;
    pad->value = static_cast<float>(steps.zero_point);
  }
  return rewriter.add(first->op, {rewriter.add(op, inputs, node.layers)}, first->layers);
}

// The weights as int8 with zero point 0, if they can be.
std::optional<Tensor> symmetric(const Tensor& stored, int32_t zero_point) {
  if (stored.dtype() == DType::i8 && zero_point == 0) return stored;
  if (stored.dtype() != DType::u8 || zero_point != kSignOffset) return std::nullopt;
  return Tensor::deferred({DType::i8, stored.shape()},
                          [stored](int64_t first, std::span<std::byte> out) {
                            stored.read_bytes(first, out);
                            for (std::byte& byte : out) byte ^= std::byte{kSignOffset};
                          });
}

Tensor row_scales(const Rewriter& rewriter, const Node& weights) {
  const Tensor* given = rewriter.constant(weights.input(1));
  const std::vector<double> factors = given != nullptr ? read_doubles(*given) : std::vector{1.0};
  std::vector<double> scales(rewriter.shape(weights.output())[0]);
  for (size_t row = 0; row < scales.size(); ++row) {
    scales[row] = op_of<Dequantize>(&weights)->data.scale * factors[row % factors.size()];
  }
  return float_tensor({std::ssize(scales)}, scales);
}

// A dense layer is a 1x1 convolution of pictures with one pixel.
ValueId integer_product(Rewriter& rewriter, const Node& node) {
  if (!is_op<Conv, Dense>(&node) || !takes_residual(&node)) return kAbsent;
  const Node* data = dequantized_bytes(rewriter, node.inputs[kData]);
  const Node* weights = stored_weights(rewriter, node.inputs[kWeights]);
  const ValueId bias = node.input(kBias);
  if (data == nullptr || weights == nullptr || !scales_rows(rewriter, *weights) ||
      (bias != kAbsent && rewriter.constant(bias) == nullptr)) {
    return kAbsent;
  }
  std::optional<Tensor> filters = symmetric(*rewriter.constant(weights->inputs[0]),
                                            op_of<Dequantize>(weights)->data.zero_point);
  if (!filters) return kAbsent;
  const ValueId scales = rewriter.add_constant(row_scales(rewriter, *weights));
  QuantizedConv op{.data = op_of<Dequantize>(data)->data};
  const auto product = [&](ValueId x, const Tensor& stored) {
    return rewriter.add(op, {x, rewriter.add_constant(stored), bias, kAbsent, scales}, node.layers);
  };
  if (const auto* conv = op_of<Conv>(&node)) {
    op.window = conv->window;
    op.groups = conv->groups;
    return product(data->inputs[0], *filters);
  }
  const int64_t depth = filters->shape()[1];
  const Shape pixels{element_count(rewriter.shape(data->output())) / depth, depth, 1, 1};
  const ValueId y = product(rewriter.add(Reshape{pixels}, {data->inputs[0]}, node.layers),
                            filters->reshaped({filters->shape()[0], depth, 1, 1}));
  return rewriter.add(Reshape{rewriter.shape(node.output())}, {y}, node.layers);
}

std::optional<Pool> bare_pool(const Node& node, const Shape& input) {
  if (const auto* pool = op_of<Pool>(&node)) {
    const bool is_bare = node.input(1) == kAbsent && pool->activation.is_identity();
    return is_bare ? std::optional(*pool) : std::nullopt;
  }
  const auto* reduce = op_of<Reduce>(&node);
  if (reduce == nullptr || input.size() != 4 || reduce->axes != std::vector{2, 3})
    return std::nullopt;
  const Window whole{{input[2], input[3]}};
  if (reduce->kind == Reduce::Kind::mean) return Pool{Pool::Kind::average, whole};
  if (reduce->kind == Reduce::Kind::max) return Pool{Pool::Kind::max, whole};
  return std::nullopt;
}

ValueId integer_pool(Rewriter& rewriter, const Node& node) {
  constexpr int64_t kMaxTaps = INT32_MAX / UINT8_MAX;  // so that a sum fits
  const Node* data = dequantized_bytes(rewriter, node.inputs[0]);
  const auto pool =
      data != nullptr ? bare_pool(node, rewriter.shape(data->output())) : std::nullopt;
  if (!pool || pool->window.taps() > kMaxTaps) return kAbsent;
  return rewriter.add(QuantizedPool{*pool, op_of<Dequantize>(data)->data}, {data->inputs[0]},
                      node.layers);
}

ValueId with_scalar(Rewriter& rewriter, const Node& node, const Binary& op, ValueId x,
                    double value) {
  return rewriter.add(op, {x, rewriter.add_constant(float_tensor({}, {value}))}, node.layers);
}

// What a Quantize stores, less its zero point, as floats.
ValueId steps_from_zero(Rewriter& rewriter, const Node& node) {
  const auto& [steps, dtype] = std::get<Quantize>(node.op);
  const auto [lowest, highest] = stored_range(dtype);
  const Binary divide{Binary::Kind::divide, {Activation::Kind::round}};
  const Activation saturate{Activation::Kind::clip, static_cast<float>(lowest - steps.zero_point),
                            static_cast<float>(highest - steps.zero_point)};
  return rewriter.add(Unary{saturate},
                      {with_scalar(rewriter, node, divide, node.inputs[0], steps.scale)},
                      node.layers);
}

// After a Quantize, the integers are never stored.
ValueId spell_out_dequantize(Rewriter& rewriter, const Node& node) {
  const auto* op = op_of<Dequantize>(&node);
  if (op == nullptr) return kAbsent;
  const Node* writer = rewriter.writer(node.inputs[0]);
  const auto* quantize = op_of<Quantize>(writer);
  ValueId y = quantize != nullptr ? steps_from_zero(rewriter, *writer)
                                  : rewriter.add(Cast{DType::f32}, {node.inputs[0]}, node.layers);
  const int32_t shift =
      (quantize != nullptr ? quantize->output.zero_point : 0) - op->data.zero_point;
  if (shift != 0) y = with_scalar(rewriter, node, {Binary::Kind::add}, y, shift);
  const Binary multiply{Binary::Kind::multiply};
  y = with_scalar(rewriter, node, multiply, y, op->data.scale);
  return node.input(1) == kAbsent ? y : rewriter.add(multiply, {y, node.inputs[1]}, node.layers);
}

ValueId spell_out_quantize(Rewriter& rewriter, const Node& node) {
  const auto* op = op_of<Quantize>(&node);
  if (op == nullptr) return kAbsent;
  const ValueId y = with_scalar(rewriter, node, {Binary::Kind::add},
                                steps_from_zero(rewriter, node), op->output.zero_point);
  return rewriter.add(Cast{op->dtype}, {y}, node.layers);
}

}  // namespace

const Node* dequantized_bytes(const Rewriter& rewriter, ValueId id) {
  const Node* node = rewriter.writer(id);
  const bool is_activation = is_op<Dequantize>(node) && node->input(1) == kAbsent &&
                             rewriter.constant(node->inputs[0]) == nullptr &&
                             rewriter.graph().type(node->inputs[0]).dtype == DType::u8;
  return is_activation ? node : nullptr;
}

bool is_quantized(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const Node& node) { return is_op<Quantize, Dequantize>(&node); });
}

void lower_quantized(Graph& graph, bool fuse, bool integer_products) {
  if (integer_products) {
    shift_to_unsigned(graph);
    rewrite(graph,
            {view_of_stored_weights, stored_matmul_to_dense, move_before_dequantize,
             integer_product, integer_pool},
            fuse);
  }
  fold_stored_weights(graph);
  if (integer_products) return;
  rewrite(graph, {spell_out_dequantize}, fuse);
  rewrite(graph, {spell_out_quantize}, fuse);
}

}  // namespace lamina
