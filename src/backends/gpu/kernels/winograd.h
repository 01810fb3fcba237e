#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu {

// Winograd's algorithm in float32: three transforms around one matrix product for each point.
struct Winograd {
  Convolution convolution;
  Pair tile;  // of outputs

  // The tile that needs the fewest products and keeps float32's accuracy, if any is worth it.
  static std::optional<Winograd> plan(const Convolution& convolution);

  Pair points() const;
  int64_t tiles() const;
  double gain() const;

  // Of the transformed data and weights: a pointwise convolution with a group for each point, and
  // no bias.
  Convolution product() const;

  Source transform_weights() const;  // takes the weights, and their transform
  Source transform_data() const;     // takes the data, and its transform
  Source transform_sums() const;     // takes the sums, the bias, any residual, and the output
};

}  // namespace lamina::gpu
