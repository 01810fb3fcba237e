#pragma once

#include <functional>
#include <optional>

#include "backends/backend.h"

namespace lamina::cpu {

// What a QuantizedConv adds. Its input is bytes, and its filters are read as whole numbers.
struct QuantizedForm {
  QuantizedConv op;
  Tensor weight_scales;
  bool byte_residual;
};

// A convolution as the kernels see it. A dense layer is one with a 1x1 window.
struct ConvProblem {
  struct Part {
    int64_t channels;
    int64_t pitch;
    Activation activation;
  };
  // Writes up to a vector of filters, each [channels of a group, height, width], as the columns of
  // a matrix.
  using FilterReader = std::function<void(int64_t first, int64_t count, float* out, int64_t pitch)>;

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
  bool packs_each_run = false;  // its weights or its bias are not constant
  std::optional<QuantizedForm> quantized;

  // For a Conv, SplitConv, Dense or QuantizedConv. Nothing, if the kernels cannot do the task.
  static std::optional<ConvProblem> of(const Task& task);

  int64_t filters() const;
  int64_t group_channels() const { return channels / groups; }
  int64_t filter_size() const { return group_channels() * window.taps(); }
  int64_t pixels() const { return batch * output_size[0] * output_size[1]; }
  double multiply_adds() const;
  // How many tiles of this many outputs cover an axis. A dilated axis has a row of them for each of
  // its interleaved grids.
  int64_t count_tiles(int axis, int64_t tile) const;

  DType input_type() const { return quantized ? DType::u8 : DType::f32; }
  int64_t input_bytes() const { return quantized ? 1 : 4; }  // of one element
  int32_t zero_point() const { return quantized ? quantized->op.data.zero_point : 0; }

  bool is_planar() const { return input_pitch == 0; }
  bool is_depthwise() const { return groups > 1 && groups == channels && groups == filters(); }
  // Whether the rows of the input are already the rows of the matrix product.
  bool is_pointwise() const {
    return window.taps() == 1 && window.strides == Pair{1, 1} && !window.is_padded();
  }
};

// Writes zeros where a FilterReader would write `count` filters.
void clear_filters(float* out, int64_t pitch, int64_t size, int64_t count);

// Joins narrow groups, with zeros between their filters, until they fill vectors well.
ConvProblem merge_groups(const ConvProblem& problem, int64_t lanes);

}  // namespace lamina::cpu
