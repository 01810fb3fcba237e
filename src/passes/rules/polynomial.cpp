#include "passes/rules/polynomial.h"

#include <cmath>

namespace lamina {
namespace {

using Maybe = std::optional<Polynomial>;

constexpr int kPowers = 4;     // of x, from 0
constexpr int kMaxNodes = 12;  // in one expression; the longest in use has 7

bool is_arithmetic(const Node* node) {
  if (const auto* unary = op_of<Unary>(node)) {
    const Activation& function = unary->function;
    if (function.kind == Activation::Kind::negate) return true;
    return function.kind == Activation::Kind::power && (function.alpha == 2 || function.alpha == 3);
  }
  const auto* binary = op_of<Binary>(node);
  return binary != nullptr && binary->activation.is_identity() &&
         binary->kind <= Binary::Kind::divide;
}

Maybe multiply(const Maybe& a, const Maybe& b) {
  if (!a || !b) return std::nullopt;
  Polynomial product{};
  for (size_t i = 0; i < product.size(); ++i) {
    for (size_t j = 0; j < product.size(); ++j) {
      if ((*a)[i] == 0 || (*b)[j] == 0) continue;
      if (i % kPowers + j % kPowers >= kPowers || i + j >= product.size()) return std::nullopt;
      product[i + j] += (*a)[i] * (*b)[j];
    }
  }
  return product;
}

Maybe combine(Binary::Kind kind, Polynomial a, const Polynomial& b) {
  if (kind == Binary::Kind::multiply) return multiply(a, b);
  if (kind == Binary::Kind::divide) {
    return b[0] != 0 && b == Polynomial{b[0]} ? multiply(a, Polynomial{1 / b[0]}) : std::nullopt;
  }
  for (size_t i = 0; i < a.size(); ++i) a[i] += kind == Binary::Kind::add ? b[i] : -b[i];
  return a;
}

struct Expansion {
  const Rewriter& rewriter;
  ValueId x;
  ValueId g;
  int nodes = 0;

  Maybe of(ValueId value) {
    if (value == x) return Polynomial{0, 1};
    if (value == g) return Polynomial{0, 0, 0, 0, 1};
    if (const std::optional<float> scalar = rewriter.scalar(value)) return Polynomial{*scalar};
    const Node* node = rewriter.producer(value);
    if (!is_arithmetic(node) || ++nodes > kMaxNodes) return std::nullopt;
    const Maybe a = of(node->inputs[0]);
    if (const auto* unary = op_of<Unary>(node)) {
      if (unary->function.kind == Activation::Kind::negate) return multiply(a, Polynomial{-1});
      return multiply(a, unary->function.alpha == 2 ? a : multiply(a, a));
    }
    const Maybe b = a ? of(node->inputs[1]) : std::nullopt;
    return b ? combine(std::get<Binary>(node->op).kind, *a, *b) : std::nullopt;
  }
};

}  // namespace

Maybe expand(const Rewriter& rewriter, ValueId value, ValueId x, ValueId g) {
  return Expansion{rewriter, x, g}.of(value);
}

bool matches(const Maybe& polynomial, const Polynomial& expected) {
  constexpr double kTolerance = 3e-6;  // covers a constant printed with six digits
  return polynomial && std::equal(expected.begin(), expected.end(), polynomial->begin(),
                                  [](double wanted, double found) {
                                    return std::abs(found - wanted) <= kTolerance * wanted;
                                  });
}

std::vector<ValueId> variables(const Rewriter& rewriter, ValueId value) {
  std::vector<ValueId> found{value};
  for (size_t next = 0; next < found.size() && next < kMaxNodes; ++next) {
    const Node* node = rewriter.producer(found[next]);
    if (!is_arithmetic(node)) continue;
    for (const ValueId id : node->inputs) {
      const bool known = std::find(found.begin(), found.end(), id) != found.end();
      if (!known && rewriter.constant(id) == nullptr) found.push_back(id);
    }
  }
  return found;
}

}  // namespace lamina
