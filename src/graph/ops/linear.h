#pragma once

#include "graph/ops/elementwise.h"
#include "graph/ops/window.h"

namespace lamina {

// The inputs of Conv, SplitConv and Dense. Bias and residual are optional.
enum LinearInput : uint8_t { kData, kWeights, kBias, kResidual };

// y = activation(conv(x, weights) + bias + residual)
// x is NCHW, weights are [out, in / groups, height, width], bias is [out], residual is like y.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Window window;
  int64_t groups = 1;
  Activation activation;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// Several ungrouped convolutions of one input, with their weights and biases stacked.
// Each part is an output of its own. It takes no residual.
struct SplitConv {
  static constexpr std::string_view kName = "SplitConv";
  struct Part {
    int64_t channels = 0;
    Activation activation;
  };
  Window window;
  std::vector<Part> parts;

  std::vector<TensorType> infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// The adjoint of Conv, plus bias and residual: input cell i adds tap k to output cell
// i stride + k dilation - pad_begin. Weights are [in, out / groups, height, width]. An output axis
// has (size - 1) stride + extent - pad_begin - pad_end + output_padding cells.
// `optimize` lowers it to Conv and movement ops, so no back end sees it.
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";
  Window window;
  int64_t groups = 1;
  Pair output_padding{0, 0};

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = activation(x weights' + bias + residual), over the last axis of x. Weights are [out, in].
struct Dense {
  static constexpr std::string_view kName = "Dense";
  Activation activation;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// [..., M, K] times [..., K, N], with the leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

}  // namespace lamina
