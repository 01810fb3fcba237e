#pragma once

#include "graph/ops/linear.h"

// The layers that act otherwise in training than in inference.
namespace lamina {

// Batch norm as a model's file has it, over axis 1 of an input with two axes or more:
// y = (x - mean) / sqrt(variance + epsilon) scale + shift, with operands of shape [channels].
// `optimize` lowers it to Affine, or to Normalize and Moments, so no back end sees it.
struct BatchNorm {
  static constexpr std::string_view kName = "BatchNorm";
  // Scale and shift are optional. So is the count, of shape [1]: with it, the running statistics
  // are sums that it divides, and a count of 0 makes them 0.
  enum Input : uint8_t { kScale = 1, kShift, kRunningMean, kRunningVariance, kCount };
  float epsilon = 1e-5F;
  float momentum = 0.9F;  // how much of the running statistics a step of training keeps
  bool by_batch = false;  // takes the mean and variance of x itself, and not the running ones

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// The mean of x over every axis but 1, and then its variance without Bessel's correction.
// Both are [channels].
struct Moments {
  static constexpr std::string_view kName = "Moments";

  std::vector<TensorType> infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = activation((x - mean) / sqrt(variance + epsilon) scale + shift + residual), over axis 1.
// Only the residual is optional.
struct Normalize {
  static constexpr std::string_view kName = "Normalize";
  enum Input : uint8_t { kScale = 1, kShift, kMean = kResidual + 1, kVariance };
  float epsilon = 1e-5F;
  Activation activation;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Sets a share of the elements to 0, and divides the rest by 1 - ratio. Input 1 is int32 [2]: a
// seed, and the `part` that x is of a batch of equal parts. Without it y = x, as in inference.
// The same op on the same seed is its own gradient.
struct Dropout {
  static constexpr std::string_view kName = "Dropout";
  float ratio = 0.5F;
  uint32_t stream = 0;  // sets it apart from others with the same seed

  // The element at row-major `index` stays if, in 32-bit arithmetic,
  // scramble(scramble(part size + index) ^ key(seed)) >> 8 >= threshold().
  static constexpr std::array<uint32_t, 2> kMultipliers{0x7feb352d, 0x846ca68b};
  static constexpr uint32_t scramble(uint32_t bits) {
    bits = (bits ^ bits >> 16) * kMultipliers[0];
    bits = (bits ^ bits >> 15) * kMultipliers[1];
    return bits ^ bits >> 16;
  }
  uint32_t key(uint32_t seed) const { return scramble(scramble(seed) + stream); }
  uint32_t threshold() const { return static_cast<uint32_t>(ratio * (1 << 24)); }

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

}  // namespace lamina
