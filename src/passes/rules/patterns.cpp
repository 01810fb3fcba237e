#include <numbers>

#include "passes/rules/polynomial.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

using Kind = Activation::Kind;

// result(x) = outer(x, g), where g = core(inner(x)), or core(first(x)) if there is a `first`.
struct Pattern {
  Activation result;
  Polynomial outer;
  Activation core;
  Polynomial inner{0, 1};
  Activation first;
};

constexpr Polynomial kXTimesG{0, 0, 0, 0, 0, 1};
constexpr Polynomial kGeluOuter{0, 0.5, 0, 0, 0, 0.5};
constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Activation kHardSigmoid{Kind::hard_sigmoid, 1.F / 6, 0.5F};
constexpr Activation kRelu6{Kind::clip, 0, 6};

constexpr std::array<Pattern, 7> kPatterns{{
    {{Kind::silu}, kXTimesG, {Kind::sigmoid}},
    {{Kind::hard_swish}, kXTimesG, kHardSigmoid},
    {{Kind::hard_swish}, {0, 0, 0, 0, 0, 1. / 6}, kRelu6, {3, 1}},
    {kHardSigmoid, {0, 0, 0, 0, 1. / 6}, kRelu6, {3, 1}},
    {{Kind::gelu}, kGeluOuter, {Kind::erf}, {0, 1 / std::numbers::sqrt2}},
    {{Kind::gelu_tanh},
     kGeluOuter,
     {Kind::tanh},
     {0, kRootTwoOverPi, 0, 0.044715 * kRootTwoOverPi}},
    {{Kind::mish}, kXTimesG, {Kind::tanh}, {0, 1}, {Kind::softplus}},
}};

bool computes(const Node* node, const Activation& expected) {
  const auto* unary = op_of<Unary>(node);
  return unary != nullptr && unary->function.kind == expected.kind &&
         matches(Polynomial{unary->function.alpha, unary->function.beta},
                 {expected.alpha, expected.beta});
}

bool computes(const Node* node, Binary::Kind kind) {
  const auto* binary = op_of<Binary>(node);
  return binary != nullptr && binary->kind == kind && binary->activation.is_identity();
}

// The x for which `output` is the pattern's result, with the output of `core` as g.
ValueId find_argument(const Rewriter& rewriter, const Pattern& pattern, const Node* core,
                      ValueId output) {
  if (!computes(core, pattern.core)) return kAbsent;
  ValueId inner = core->inputs[0];
  if (!pattern.first.is_identity()) {
    const Node* first = rewriter.producer(inner);
    if (!computes(first, pattern.first)) return kAbsent;
    inner = first->inputs[0];
  }
  for (const ValueId x : variables(rewriter, inner)) {
    if (matches(expand(rewriter, inner, x), pattern.inner) &&
        matches(expand(rewriter, output, x, core->output()), pattern.outer) &&
        rewriter.graph().type(x) == TensorType{DType::f32, rewriter.shape(output)}) {
      return x;
    }
  }
  return kAbsent;
}

// The axis, if the node is a mean over just one.
std::optional<int> mean_axis(const Node* node) {
  const auto* reduce = op_of<Reduce>(node);
  if (reduce == nullptr || reduce->kind != Reduce::Kind::mean || reduce->axes.size() != 1)
    return {};
  return reduce->axes[0];
}

// The mean, if the value is x - mean(x).
const Node* subtracted_mean(const Rewriter& rewriter, ValueId value) {
  const Node* difference = rewriter.producer(value);
  if (!computes(difference, Binary::Kind::subtract)) return nullptr;
  const Node* mean = rewriter.producer(difference->inputs[1]);
  return mean_axis(mean) && mean->inputs == std::vector{difference->inputs[0]} ? mean : nullptr;
}

// Whether the value is the deviation from this mean, or from one just like it.
bool is_deviation(const Rewriter& rewriter, ValueId value, const Node& mean) {
  const Node* other = subtracted_mean(rewriter, value);
  return other != nullptr && other->inputs == mean.inputs && mean_axis(other) == mean_axis(&mean);
}

// Keras takes max(v - mean(x - mean(x))^2, 0) for a variance v, to make up for rounding. Gives the
// node that computes v.
const Node* without_correction(const Rewriter& rewriter, const Node* node, const Node& mean) {
  if (!computes(node, Binary::Kind::maximum) || rewriter.scalar(node->inputs[1]) != 0.F)
    return node;
  const Node* difference = rewriter.producer(node->inputs[0]);
  if (!computes(difference, Binary::Kind::subtract)) return node;
  const Node* square = rewriter.producer(difference->inputs[1]);
  if (!computes(square, Activation{Kind::power, 2})) return node;
  const Node* error = rewriter.producer(square->inputs[0]);
  const bool is_match =
      mean_axis(error) == mean_axis(&mean) && is_deviation(rewriter, error->inputs[0], mean);
  return is_match ? rewriter.producer(difference->inputs[0]) : node;
}

// Whether the node is the variance that goes with this mean.
bool is_variance(const Rewriter& rewriter, const Node* node, const Node& mean) {
  node = without_correction(rewriter, node, mean);
  if (mean_axis(node) != mean_axis(&mean)) return false;
  const std::vector<ValueId> candidates = variables(rewriter, node->inputs[0]);
  return std::any_of(candidates.begin(), candidates.end(), [&](ValueId deviation) {
    return is_deviation(rewriter, deviation, mean) &&
           matches(expand(rewriter, node->inputs[0], deviation), {0, 0, 1});
  });
}

// The v in a / sqrt(v) or a (1 / sqrt(v)).
ValueId under_root(const Rewriter& rewriter, const Node& node) {
  const Node* root = rewriter.producer(node.input(1));
  if (computes(&node, Binary::Kind::multiply) && computes(root, Activation{Kind::reciprocal})) {
    root = rewriter.producer(root->inputs[0]);
  } else if (!computes(&node, Binary::Kind::divide)) {
    return kAbsent;
  }
  return computes(root, Activation{Kind::sqrt}) ? root->inputs[0] : kAbsent;
}

// The other factor, if the value is a product with `factor`.
ValueId cofactor(const Rewriter& rewriter, ValueId value, ValueId factor) {
  const Node* product = rewriter.producer(value);
  if (!computes(product, Binary::Kind::multiply)) return kAbsent;
  if (product->inputs[0] == factor) return product->inputs[1];
  return product->inputs[1] == factor ? product->inputs[0] : kAbsent;
}

struct Offset {
  ValueId mean = kAbsent;
  ValueId shift = kAbsent;
};

// Sees the value as shift - mean scale, in which the shift is optional.
Offset as_offset(const Rewriter& rewriter, ValueId value, ValueId scale) {
  const Node* node = rewriter.producer(value);
  if (computes(node, Binary::Kind::subtract)) {
    return {cofactor(rewriter, node->inputs[1], scale), node->inputs[0]};
  }
  const bool is_sum = computes(node, Binary::Kind::add);
  const Node* negation =
      rewriter.producer(cofactor(rewriter, is_sum ? node->inputs[0] : value, scale));
  if (!computes(negation, Activation{Kind::negate})) return {};
  return {negation->inputs[0], is_sum ? node->inputs[1] : kAbsent};
}

}  // namespace

ValueId match_activation(Rewriter& rewriter, const Node& node) {
  if (!computes(&node, Binary::Kind::multiply) && !computes(&node, Binary::Kind::divide)) {
    return kAbsent;
  }
  for (const ValueId g : variables(rewriter, node.output())) {
    const Node* core = rewriter.producer(g);
    for (const Pattern& pattern : kPatterns) {
      const ValueId x = find_argument(rewriter, pattern, core, node.output());
      if (x != kAbsent) return rewriter.add(Unary{pattern.result}, {x}, core->layers);
    }
  }
  return kAbsent;
}

ValueId match_layer_norm(Rewriter& rewriter, const Node& node) {
  const Node* sum = rewriter.producer(under_root(rewriter, node));
  const Node* mean = subtracted_mean(rewriter, node.inputs[0]);
  if (mean == nullptr || !computes(sum, Binary::Kind::add)) return kAbsent;
  const ValueId x = mean->inputs[0];
  if (rewriter.shape(x) != rewriter.shape(node.output())) return kAbsent;
  for (const int side : {0, 1}) {
    const std::optional<float> epsilon = rewriter.scalar(sum->inputs[side]);
    if (epsilon && is_variance(rewriter, rewriter.producer(sum->inputs[1 - side]), *mean)) {
      return rewriter.add(LayerNorm{*mean_axis(mean), *epsilon}, {x}, mean->layers);
    }
  }
  return kAbsent;
}

ValueId centre_before_scaling(Rewriter& rewriter, const Node& node) {
  const Node* product = rewriter.producer(node.inputs[0]);
  if (!computes(&node, Binary::Kind::add) || !computes(product, Binary::Kind::multiply))
    return kAbsent;
  const ValueId x = product->inputs[0];
  const ValueId scale = product->inputs[1];
  const Offset offset = as_offset(rewriter, node.inputs[1], scale);
  const Node* mean = rewriter.producer(offset.mean);
  if (!mean_axis(mean) || mean->inputs[0] != x) return kAbsent;

  ValueId y = rewriter.add(Binary{Binary::Kind::subtract}, {x, offset.mean}, node.layers);
  y = rewriter.add(product->op, {y, scale}, node.layers);
  return offset.shift == kAbsent ? y : rewriter.add(node.op, {y, offset.shift}, node.layers);
}

ValueId normalize_before_gain(Rewriter& rewriter, const Node& node) {
  if (!computes(&node, Binary::Kind::multiply)) return kAbsent;
  const Node* scale = rewriter.producer(node.inputs[1]);
  if (subtracted_mean(rewriter, node.inputs[0]) == nullptr ||
      !computes(scale, Binary::Kind::multiply) ||
      !computes(rewriter.producer(scale->inputs[0]), Activation{Kind::reciprocal})) {
    return kAbsent;
  }
  const ValueId normalized = rewriter.add(node.op, {node.inputs[0], scale->inputs[0]}, node.layers);
  return rewriter.add(node.op, {normalized, scale->inputs[1]}, node.layers);
}

ValueId match_log_softmax(Rewriter& rewriter, const Node& node) {
  const auto source = [&](const Node* of, size_t index = 0) {
    return of == nullptr ? nullptr : rewriter.producer(of->input(index));
  };
  const Node* logarithm = source(&node, 1);
  const auto* sum = op_of<Reduce>(source(logarithm));
  const Node* power = source(source(logarithm));
  const bool is_match =
      computes(&node, Binary::Kind::subtract) && computes(logarithm, Activation{Kind::log}) &&
      sum != nullptr && sum->kind == Reduce::Kind::sum && sum->axes.size() == 1 &&
      computes(power, Activation{Kind::exp}) && power->inputs[0] == node.inputs[0] &&
      is_floating(rewriter.graph().type(node.output()).dtype);
  return is_match ? rewriter.add(Softmax{sum->axes[0], true}, power->inputs, power->layers)
                  : kAbsent;
}

}  // namespace lamina
