#pragma once

#include "graph/ops/elementwise.h"

namespace lamina {

inline bool is_clamp(const Activation& function) {
  return function.kind == Activation::Kind::relu || function.kind == Activation::Kind::clip;
}

// Whether a kernel can apply it while it rounds to bytes.
inline bool at_most_clamps(const Activation& function) {
  return function.is_identity() || is_clamp(function);
}

}  // namespace lamina
