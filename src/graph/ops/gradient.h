#pragma once

#include "graph/ops/spatial.h"
#include "graph/ops/training.h"

// The gradients that other ops cannot compose, or only slowly. x is the input of a forward op, and
// dy the gradient of its output.
namespace lamina {

// Takes x and dy of a Conv, and gives the gradient of its weights.
struct WeightGradient {
  static constexpr std::string_view kName = "WeightGradient";
  Window window;
  int64_t groups = 1;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Takes x and dy of one shape, and gives dy function'(x). Where x is at or past a kink on the flat
// side of relu, clip, hard_sigmoid or hard_swish, it gives exactly 0; so it does for abs at 0.
// At 0, leaky_relu and elu have the slope of their negative side.
struct ActivationGradient {
  static constexpr std::string_view kName = "ActivationGradient";
  Activation function;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Takes x and dy of a Pool with no bias and no activation, and gives dx. An average needs no x.
// Of equal maxima, the first in row-major order gets the gradient.
struct PoolGradient {
  static constexpr std::string_view kName = "PoolGradient";
  Pool pool;
  Pair size{1, 1};  // of x

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Takes x and dy of an Lrn, and gives dx. With s = bias + alpha sum(x^2), it is
// dy s^-beta - 2 alpha beta x sum(dy x s^(-beta - 1)), over the channels whose sums hold this one.
struct LrnGradient {
  static constexpr std::string_view kName = "LrnGradient";
  Lrn lrn;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// The next two ops take the inputs of a Normalize, with dy in the place of the residual. Its
// activation is the identity, relu or clip. In their formulas, n = (x - mean) / deviation and
// g = dy activation'(n scale + shift).

// Gives sum(g n) and sum(g) for each channel: the gradients of the scale and of the shift.
struct NormalizeSums {
  static constexpr std::string_view kName = "NormalizeSums";
  Normalize forward;

  std::vector<TensorType> infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Gives dx = g scale / deviation. If the mean and variance were the Moments of x, the two sums are
// inputs too, and g first loses (n sum(g n) + sum(g)) / the number of elements in a channel.
struct NormalizeGradient {
  static constexpr std::string_view kName = "NormalizeGradient";
  enum Input : uint8_t { kScaleGradient = Normalize::kVariance + 1, kShiftGradient };
  Normalize forward;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// The gradient of Gather. Takes dy and int64 indices, one for each of its cells on `axis`, and adds
// each cell to the one that its index names on an axis of `size` zeros.
struct ScatterAdd {
  static constexpr std::string_view kName = "ScatterAdd";
  int axis = 0;
  int64_t size = 0;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

}  // namespace lamina
