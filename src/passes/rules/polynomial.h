#pragma once

#include <array>

#include "passes/rewriter.h"

// Exporters order the sums and products around a function in many ways. Multiplied out, they are
// all one polynomial.
namespace lamina {

// The coefficients of 1, x, x^2, x^3, and then of g, g x, g x^2, g x^3.
using Polynomial = std::array<double, 8>;

// Writes `value` in terms of x and g, if a few ops with scalar constants make it from them.
std::optional<Polynomial> expand(const Rewriter& rewriter, ValueId value, ValueId x,
                                 ValueId g = kAbsent);

// Whether it has these coefficients, as nearly as float32 constants can give them.
bool matches(const std::optional<Polynomial>& polynomial, const Polynomial& expected);

// The values that `value` might be a polynomial in, nearest first.
std::vector<ValueId> variables(const Rewriter& rewriter, ValueId value);

}  // namespace lamina
