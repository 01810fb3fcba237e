#pragma once

#include "graph/ops/elementwise.h"

// Activations as expressions of x, with a and b for their alpha and beta.
namespace lamina::gpu {

std::string_view formula(Activation::Kind kind);

// dy times the derivative at x, where the function is y.
std::string_view slope(Activation::Kind kind);

}  // namespace lamina::gpu
