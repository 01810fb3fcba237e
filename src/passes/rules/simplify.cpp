#include <map>
#include <utility>

#include "core/overloaded.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

bool is_bare(const Pool& pool, const Node& node) {
  return node.input(1) == kAbsent && pool.activation.is_identity() && !pool.window.is_padded();
}

// The window that reads the Pad's input as `window` reads its output.
std::optional<Window> absorb(Window window, const Pad& pad) {
  constexpr int64_t kMaxPadding = 1 << 10;
  if (pad.mode != Pad::Mode::constant || pad.value != 0) return std::nullopt;
  for (const int axis : {0, 1}) {
    window.pad_begin[axis] += pad.before[2 + axis];
    window.pad_end[axis] += pad.after[2 + axis];
    if (pad.before[axis] != 0 || pad.after[axis] != 0 ||
        window.pad_begin[axis] + window.pad_end[axis] > kMaxPadding) {
      return std::nullopt;
    }
  }
  return window;
}

}  // namespace

ValueId remove_no_op(Rewriter& rewriter, const Node& node) {
  if (node.inputs[0] == kAbsent ||
      rewriter.graph().type(node.inputs[0]) != rewriter.graph().type(node.output()))
    return kAbsent;
  const bool changes_nothing = std::visit(
      Overloaded{
          [](const Unary& op) { return op.function.is_identity(); },
          [](const Transpose& op) { return std::is_sorted(op.order.begin(), op.order.end()); },
          [&](const Dropout&) { return node.input(1) == kAbsent; },
          [](const Slice& op) { return op.step == 1; },
          [&](const Pool& op) { return op.window == Window{} && is_bare(op, node); },
          [&](const auto&) { return is_op<Cast, Reshape, Broadcast, Concat, Pad, Reduce>(&node); }},
      node.op);
  return changes_nothing ? node.inputs[0] : kAbsent;
}

ValueId merge_reshapes(Rewriter& rewriter, const Node& node) {
  const Node* first = rewriter.producer(node.inputs[0]);
  if (!is_op<Reshape>(&node) || !is_op<Reshape>(first)) return kAbsent;
  return rewriter.add(node.op, first->inputs, node.layers);
}

ValueId merge_transposes(Rewriter& rewriter, const Node& node) {
  const Node* first = rewriter.producer(node.inputs[0]);
  if (!is_op<Transpose>(&node) || !is_op<Transpose>(first)) return kAbsent;
  Transpose both = std::get<Transpose>(node.op);
  for (int& axis : both.order) axis = std::get<Transpose>(first->op).order[axis];
  return rewriter.add(both, first->inputs, node.layers);
}

ValueId matmul_to_dense(Rewriter& rewriter, const Node& node) {
  if (!is_op<MatMul>(&node)) return kAbsent;
  const ValueId right = node.inputs[1];
  if (rewriter.shape(right).size() != 2 || element_count(rewriter.shape(right)) == 0)
    return kAbsent;
  const Transpose swap{{1, 0}};
  const Node* writer = rewriter.writer(right);
  ValueId weights = kAbsent;
  if (rewriter.constant(right) != nullptr) {
    weights = rewriter.add(swap, {right}, node.layers);
  } else if (is_op<Transpose>(writer) && op_of<Transpose>(writer)->order == swap.order &&
             rewriter.constant(writer->inputs[0]) != nullptr) {
    weights = writer->inputs[0];
  } else {
    return kAbsent;
  }
  return rewriter.add(Dense{}, {node.inputs[0], weights}, node.layers);
}

ValueId scalar_to_unary(Rewriter& rewriter, const Node& node) {
  const auto* binary = op_of<Binary>(&node);
  if (binary == nullptr || !binary->activation.is_identity()) return kAbsent;
  const bool is_prelu = binary->kind == Binary::Kind::prelu;
  if (!is_prelu && binary->kind != Binary::Kind::power) return kAbsent;
  const std::optional<float> alpha = rewriter.scalar(node.inputs[1]);
  if (!alpha || rewriter.shape(node.inputs[0]) != rewriter.shape(node.output())) return kAbsent;
  const auto kind = is_prelu ? Activation::Kind::leaky_relu : Activation::Kind::power;
  return rewriter.add(Unary{{kind, *alpha}}, {node.inputs[0]}, node.layers);
}

ValueId pad_into_window(Rewriter& rewriter, const Node& node) {
  const Node* pad = rewriter.producer(node.inputs[0]);
  if (!is_op<Conv, Pool>(&node) || !is_op<Pad>(pad)) return kAbsent;
  Op op = node.op;
  auto* pool = std::get_if<Pool>(&op);
  if (pool != nullptr) {
    if (pool->kind != Pool::Kind::average) return kAbsent;
    if (pool->window.is_padded() && !pool->count_padding) return kAbsent;
    pool->count_padding = true;
  }
  Window& window = pool != nullptr ? pool->window : std::get<Conv>(op).window;
  const std::optional<Window> wider = absorb(window, std::get<Pad>(pad->op));
  if (!wider || element_count(rewriter.shape(pad->inputs[0])) == 0) return kAbsent;
  window = *wider;
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  return rewriter.add(op, inputs, node.layers);
}

ValueId global_pool_to_reduce(Rewriter& rewriter, const Node& node) {
  const auto* pool = op_of<Pool>(&node);
  if (pool == nullptr || pool->kind != Pool::Kind::average || !is_bare(*pool, node)) return kAbsent;
  const Shape input = rewriter.shape(node.inputs[0]);
  const Shape output = rewriter.shape(node.output());
  if (pool->window.kernel != Pair{input[2], input[3]} || pool->window.dilations != Pair{1, 1} ||
      output[2] * output[3] != 1) {
    return kAbsent;
  }
  return rewriter.add(Reduce{Reduce::Kind::mean, {2, 3}}, {node.inputs[0]}, node.layers);
}

void nest_concats(Graph& graph) {
  struct Earlier {
    std::vector<ValueId> parts;
    ValueId whole = kAbsent;
  };
  std::map<std::pair<int, ValueId>, Earlier> latest;  // by axis and first part
  for (Node& node : graph.nodes) {
    const auto* concat = op_of<Concat>(&node);
    if (concat == nullptr) continue;
    std::vector<ValueId>& parts = node.inputs;
    const auto [prefix, whole] =
        std::exchange(latest[{concat->axis, parts[0]}], {parts, node.output()});
    if (prefix.size() > 1 && prefix.size() <= parts.size() &&
        std::equal(prefix.begin(), prefix.end(), parts.begin())) {
      parts.erase(parts.begin() + 1, parts.begin() + std::ssize(prefix));
      parts[0] = whole;
    }
  }
}

}  // namespace lamina
