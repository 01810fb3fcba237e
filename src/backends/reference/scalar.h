#pragma once

#include "graph/ops/elementwise.h"

// The functions of one and two numbers. Integer arithmetic wraps around.
namespace lamina::reference {

double activate(const Activation& function, double x);
int64_t activate(const Activation& function, int64_t x);

// dy function'(x), as ActivationGradient defines it.
double pass_back(const Activation& function, double x, double dy);

double combine(Binary::Kind kind, double a, double b);
int64_t combine(Binary::Kind kind, int64_t a, int64_t b);  // throws on division by zero

// The cell that a Gather index names on an axis of `size` cells. Throws if there is none.
int64_t indexed_cell(int64_t index, int64_t size);

}  // namespace lamina::reference
