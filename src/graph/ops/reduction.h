#pragma once

#include "graph/ops/operands.h"

namespace lamina {

// Reduces `axes`, which stay as dimensions of size 1. Global pooling is this op.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  enum class Kind : uint8_t { sum, mean, max, min, product };
  Kind kind = Kind::sum;
  std::vector<int> axes;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = exp(x) / sum(exp(x)) along one axis, or its logarithm.
struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  int axis = 1;
  bool logarithm = false;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = (x - mean) / sqrt(variance + epsilon) scale + shift along one axis.
// Scale and shift are optional, each with one value for every position on that axis.
struct LayerNorm {
  static constexpr std::string_view kName = "LayerNorm";
  int axis = 1;
  float epsilon = 1e-5F;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

}  // namespace lamina
