#pragma once

#include <functional>
#include <optional>

#include "backends/backend.h"

namespace lamina::cpu {

// A convolution as the kernels see it. A dense layer is one with a 1x1 window.
struct ConvProblem {
  struct Part {
    int64_t channels;
    int64_t pitch;
    Activation activation;
  };
  // Writes `count` filters, each [channels of a group, height, width].
  using FilterReader = std::function<void(int64_t first, int64_t count, float* out)>;

  int64_t batch = 1;
  Pair input_size{1, 1};
  int64_t channels = 0;
  int64_t input_pitch = 0;  // 0 if the input is planar (NCHW)
  Window window;
  int64_t groups = 1;
  Pair output_size{1, 1};
  std::vector<Part> parts;  // one for each output
  int64_t residual_pitch = 0;
  FilterReader read_filters;
  std::optional<Tensor> bias;

  // Nothing, unless the task is a Conv, SplitConv or Dense with constant weights and bias.
  static std::optional<ConvProblem> of(const Task& task);

  int64_t filters() const;
  int64_t group_channels() const { return channels / groups; }
  int64_t filter_size() const { return group_channels() * window.taps(); }
  int64_t pixels() const { return batch * output_size[0] * output_size[1]; }
  double multiply_adds() const;
  // How many tiles of this many outputs cover an axis. A dilated axis has a row of them for each of
  // its interleaved grids.
  int64_t count_tiles(int axis, int64_t tile) const;

  bool is_planar() const { return input_pitch == 0; }
  bool is_depthwise() const { return groups > 1 && groups == channels && groups == filters(); }
  // Whether the rows of the input are already the rows of the matrix product.
  bool is_pointwise() const {
    return window.taps() == 1 && window.strides == Pair{1, 1} && !window.is_padded();
  }
};

// Joins narrow groups, with zeros between their filters, until they fill vectors well.
ConvProblem merge_groups(const ConvProblem& problem, int64_t lanes);

}  // namespace lamina::cpu
