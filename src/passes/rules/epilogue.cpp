#include "passes/layout/order.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

// The last stage of an op that has one.
template <class AnyOp>
auto* activation_of(AnyOp& op) {
  using Pointer = decltype(&std::get<Conv>(op).activation);
  return std::visit(
      [](auto& known) -> Pointer {
        if constexpr (requires { known.activation; }) return &known.activation;
        return nullptr;
      },
      op);
}

bool takes_activation(const Node* node) {
  const Activation* activation = node == nullptr ? nullptr : activation_of(node->op);
  return activation != nullptr && activation->is_identity();
}

ValueId add_with_activation(Rewriter& rewriter, const Node& node, std::vector<ValueId> inputs,
                            const Activation& activation) {
  Op op = node.op;
  *activation_of(op) = activation;
  return rewriter.add(std::move(op), std::move(inputs), node.layers);
}

// The value that `view` would turn into `id`, which is broadcast to the view's output.
ValueId undo_view(Rewriter& rewriter, const Node& view, ValueId id, const Node& reader) {
  const Shape input = rewriter.shape(view.inputs[0]);
  Shape shape = rewriter.shape(id);
  if (id == view.output()) return view.inputs[0];
  if (element_count(shape) == 1) return rewriter.add(Reshape{}, {id}, reader.layers);
  if (is_op<Reshape>(&view)) return rewriter.add(Reshape{input}, {id}, reader.layers);
  shape.insert(shape.begin(), input.size() - shape.size(), 1);
  return rewriter.add(Transpose{inverse(std::get<Transpose>(view.op).order)},
                      {rewriter.add(Reshape{shape}, {id}, reader.layers)}, reader.layers);
}

bool can_hoist(const Rewriter& rewriter, const Node& node, const Node* view) {
  if (!is_op<Transpose, Reshape>(view)) return false;
  const Shape shape = rewriter.shape(view->output());
  const Node* target = rewriter.sole_producer(view->inputs[0]);
  if (!is_op<Conv, Dense, QuantizedConv>(target) || !takes_activation(target) ||
      shape != rewriter.shape(node.output())) {
    return false;
  }
  if (is_op<Unary>(&node)) return true;
  const auto can_undo = [&](ValueId id) {
    const Shape operand = rewriter.shape(id);
    return is_op<Transpose>(view) || operand == shape || element_count(operand) == 1;
  };
  return takes_residual(target) && std::all_of(node.inputs.begin(), node.inputs.end(), can_undo);
}

// The slice of a broadcast operand that goes with one part of a Concat.
ValueId operand_part(Rewriter& rewriter, const Node& reader, ValueId id, Slice part) {
  const Shape shape = rewriter.shape(id);
  part.axis -= static_cast<int>(rewriter.shape(reader.output()).size() - shape.size());
  if (part.axis < 0 || shape[part.axis] == 1) return id;
  return rewriter.add(part, {id}, reader.layers);
}

bool is_sum(const Node& node) {
  const auto* binary = op_of<Binary>(&node);
  return binary != nullptr && binary->kind == Binary::Kind::add;
}

}  // namespace

bool takes_residual(const Node* node) {
  return is_op<Conv, Dense>(node) && takes_activation(node) && node->input(kResidual) == kAbsent;
}

// The fused node runs where the sum did, so its residual exists by then.
ValueId fuse_residual(Rewriter& rewriter, const Node& node) {
  if (!is_sum(node) || rewriter.shape(node.inputs[0]) != rewriter.shape(node.inputs[1])) {
    return kAbsent;
  }
  const Node* best = nullptr;
  ValueId residual = kAbsent;
  for (const int side : {0, 1}) {
    const Node* linear = rewriter.sole_producer(node.inputs[side]);
    if (!takes_residual(linear) || rewriter.constant(node.inputs[1 - side]) != nullptr) continue;
    // Of a block's last convolution and its shortcut, the shortcut stays free to join a sibling.
    if (best == nullptr ||
        rewriter.birth(linear->inputs[kData]) > rewriter.birth(best->inputs[kData])) {
      best = linear;
      residual = node.inputs[1 - side];
    }
  }
  if (best == nullptr) return kAbsent;
  return add_with_activation(
      rewriter, *best, {best->inputs[kData], best->inputs[kWeights], best->input(kBias), residual},
      std::get<Binary>(node.op).activation);
}

ValueId fuse_activation(Rewriter& rewriter, const Node& node) {
  const Node* producer = rewriter.sole_producer(node.inputs[0]);
  if (!is_op<Unary>(&node) || !takes_activation(producer) ||
      rewriter.graph().type(node.output()).dtype != DType::f32) {
    return kAbsent;
  }
  return add_with_activation(rewriter, *producer, producer->inputs,
                             std::get<Unary>(node.op).function);
}

ValueId fuse_multiply_add(Rewriter& rewriter, const Node& node) {
  const TensorType type = rewriter.graph().type(node.output());
  if (!is_sum(node) || type.dtype != DType::f32) return kAbsent;
  for (const int side : {0, 1}) {
    const Node* product = rewriter.sole_producer(node.inputs[side]);
    if (!is_op<Binary>(product) || op_of<Binary>(product)->kind != Binary::Kind::multiply ||
        !takes_activation(product)) {
      continue;
    }
    std::vector<ValueId> inputs{product->inputs[0], product->inputs[1], node.inputs[1 - side]};
    if (rewriter.shape(inputs[0]) != type.shape) std::swap(inputs[0], inputs[1]);
    if (rewriter.shape(inputs[0]) != type.shape) continue;
    return rewriter.add(Affine{std::get<Binary>(node.op).activation}, inputs, product->layers);
  }
  return kAbsent;
}

ValueId hoist_above_concat(Rewriter& rewriter, const Node& node) {
  const Node* concat = rewriter.sole_producer(node.inputs[0]);
  if (!is_op<Unary, Affine>(&node) || !is_op<Concat>(concat)) return kAbsent;
  const auto is_constant = [&](ValueId id) { return rewriter.constant(id) != nullptr; };
  const auto can_take_it = [&](ValueId part) {
    return takes_residual(rewriter.sole_producer(part));
  };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant) ||
      !std::all_of(concat->inputs.begin(), concat->inputs.end(), can_take_it)) {
    return kAbsent;
  }
  Slice slice{std::get<Concat>(concat->op).axis};
  std::vector<ValueId> parts = concat->inputs;
  for (ValueId& part : parts) {
    slice.start += slice.count;
    slice.count = rewriter.shape(part)[slice.axis];
    std::vector<ValueId> inputs{part};
    for (size_t index = 1; index < node.inputs.size(); ++index) {
      inputs.push_back(operand_part(rewriter, node, node.inputs[index], slice));
    }
    part = rewriter.add(node.op, inputs, node.layers);
  }
  return rewriter.add(concat->op, parts, concat->layers);
}

ValueId hoist_above_view(Rewriter& rewriter, const Node& node) {
  if (!is_op<Unary, Affine>(&node) && !is_sum(node)) return kAbsent;
  for (size_t side = 0; side < (is_sum(node) ? 2U : 1U); ++side) {
    const Node* view = rewriter.sole_producer(node.inputs[side]);
    if (!can_hoist(rewriter, node, view)) continue;
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& id : inputs) id = undo_view(rewriter, *view, id, node);
    return rewriter.add(view->op, {rewriter.add(node.op, inputs, node.layers)}, view->layers);
  }
  return kAbsent;
}

}  // namespace lamina
