#pragma once

#include "graph/ops/elementwise.h"
#include "graph/ops/window.h"

namespace lamina {

// y = activation(pool(x) + bias) on NCHW. The bias, [channels], is optional.
// Padding never wins a maximum; a window with no real cell gives the lowest float.
// An average with nothing to count is 0.
struct Pool {
  static constexpr std::string_view kName = "Pool";
  enum class Kind : uint8_t { max, average };
  Kind kind = Kind::max;
  Window window;
  Pair overhang{0, 0};         // cells past the end padding that ceil mode adds; never counted
  bool count_padding = false;  // whether padding counts in the divisor of an average
  Activation activation;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = x (bias + alpha sum(x^2)) ^ -beta on NCHW. The sum runs over `size` channels, of which
// (size - 1) / 2 come before the current one. Alpha is not divided by the size.
struct Lrn {
  static constexpr std::string_view kName = "Lrn";
  int64_t size = 5;
  float alpha = 1;
  float beta = 0.75F;
  float bias = 1;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Resamples NCHW. Output cell i reads position i scale + offset, clamped to the input.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  enum class Mode : uint8_t {
    linear,
    floor,  // the nearest-neighbour modes, by how they round the position
    ceil,
    round_half_down,
    round_half_up,
  };
  Mode mode = Mode::linear;
  Pair size{1, 1};
  std::array<double, 2> scale{1, 1};
  std::array<double, 2> offset{0, 0};

  // The two cells that an output cell mixes, and the weight of the second.
  struct Sample {
    int64_t low;
    int64_t high;
    float fraction;
  };
  Sample sample(int axis, int64_t index, int64_t input_size) const;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

}  // namespace lamina
