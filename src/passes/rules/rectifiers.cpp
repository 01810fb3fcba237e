// The relatives of ReLU, as TensorFlow programs spell them out.
#include <cmath>
#include <limits>

#include "passes/rules/rules.h"

namespace lamina {
namespace {

using Function = Activation::Kind;
using Operator = Binary::Kind;

// The argument, if the value is this function of one.
ValueId argument_of(const Rewriter& rewriter, ValueId value, Function function) {
  const Node* node = rewriter.producer(value);
  const auto* unary = op_of<Unary>(node);
  return unary != nullptr && unary->function.kind == function ? node->inputs[0] : kAbsent;
}

bool computes(const Node* node, Operator kind) {
  const auto* binary = op_of<Binary>(node);
  return binary != nullptr && binary->kind == kind && binary->activation.is_identity();
}

struct Product {
  ValueId variable;
  std::vector<ValueId> constants;
};

Product factors_of(const Rewriter& rewriter, ValueId value) {
  constexpr size_t kMaxConstants = 3;
  Product product{value};
  while (product.constants.size() < kMaxConstants) {
    const Node* node = rewriter.producer(product.variable);
    if (!computes(node, Operator::multiply)) break;
    const int side = rewriter.constant(node->inputs[0]) != nullptr ? 0 : 1;
    if (rewriter.constant(node->inputs[side]) == nullptr) break;
    product.constants.push_back(node->inputs[side]);
    product.variable = node->inputs[1 - side];
  }
  return product;
}

// The k for which the value is k min(x, 0), or 0.
float negative_part(const Rewriter& rewriter, ValueId value, ValueId x) {
  const ValueId rectified = argument_of(rewriter, value, Function::relu);
  if (argument_of(rewriter, rectified, Function::negate) == x) return -1;
  const Node* node = rewriter.producer(value);
  if (computes(node, Operator::subtract) && node->inputs[0] == x) {
    return argument_of(rewriter, node->inputs[1], Function::abs) == x ? 2 : 0;
  }
  if (!computes(node, Operator::minimum)) return 0;
  const int side = node->inputs[0] == x ? 0 : 1;
  return node->inputs[side] == x && rewriter.scalar(node->inputs[1 - side]) == 0.F ? 1 : 0;
}

bool keeps_type(const Rewriter& rewriter, ValueId x, const Node& node) {
  return x != kAbsent &&
         rewriter.graph().type(x) == TensorType{DType::f32, rewriter.shape(node.output())};
}

// relu(x) + slope min(x, 0)
ValueId match_prelu(Rewriter& rewriter, const Node& node, int side) {
  const bool subtracts = computes(&node, Operator::subtract) && side == 0;
  if (!subtracts && !computes(&node, Operator::add)) return kAbsent;
  const ValueId x = argument_of(rewriter, node.inputs[side], Function::relu);
  if (!keeps_type(rewriter, x, node)) return kAbsent;
  const Product product = factors_of(rewriter, node.inputs[1 - side]);
  const float factor = negative_part(rewriter, product.variable, x);
  if (factor == 0) return kAbsent;
  ValueId slope = rewriter.add_constant(Tensor::of<float>({}, {subtracts ? -factor : factor}));
  for (const ValueId constant : product.constants) {
    slope = rewriter.add(Binary{Operator::multiply}, {slope, constant}, node.layers);
  }
  return rewriter.add(Binary{Operator::prelu}, {x, slope}, node.layers);
}

// max(x, slope x)
ValueId match_leaky_relu(Rewriter& rewriter, const Node& node, int side) {
  if (!computes(&node, Operator::maximum)) return kAbsent;
  const ValueId x = node.inputs[side];
  const Node* product = rewriter.producer(node.inputs[1 - side]);
  if (!computes(product, Operator::multiply) || !keeps_type(rewriter, x, node)) return kAbsent;
  const int place = product->inputs[0] == x ? 0 : 1;
  const float slope = rewriter.scalar(product->inputs[1 - place]).value_or(0);
  if (product->inputs[place] != x || !(slope > 0 && slope < 1)) return kAbsent;
  return rewriter.add(Unary{{Function::leaky_relu, slope}}, {x}, node.layers);
}

// A bound on what is clipped already, as in min(relu(x), 6).
ValueId match_clip(Rewriter& rewriter, const Node& node, int side) {
  const bool is_upper = computes(&node, Operator::minimum);
  if (!is_upper && !computes(&node, Operator::maximum)) return kAbsent;
  const Node* inner = rewriter.sole_producer(node.inputs[side]);
  const std::optional<float> bound = rewriter.scalar(node.inputs[1 - side]);
  if (!is_op<Unary>(inner) || !bound || !keeps_type(rewriter, inner->inputs[0], node))
    return kAbsent;
  Activation clip = op_of<Unary>(inner)->function;
  if (clip.kind == Function::relu)
    clip = {Function::clip, 0, std::numeric_limits<float>::infinity()};
  if (clip.kind != Function::clip || !(*bound >= clip.alpha && *bound <= clip.beta)) return kAbsent;
  (is_upper ? clip.beta : clip.alpha) = *bound;
  return rewriter.add(Unary{clip}, inner->inputs, inner->layers);
}

}  // namespace

ValueId match_rectifier(Rewriter& rewriter, const Node& node) {
  for (const auto match : {match_prelu, match_leaky_relu, match_clip}) {
    for (const int side : {0, 1}) {
      if (const ValueId result = match(rewriter, node, side); result != kAbsent) return result;
    }
  }
  return kAbsent;
}

}  // namespace lamina
