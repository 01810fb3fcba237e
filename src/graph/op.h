#pragma once

#include <variant>

#include "graph/ops/detection.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gradient.h"
#include "graph/ops/linear.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantized.h"
#include "graph/ops/reduction.h"
#include "graph/ops/spatial.h"

namespace lamina {

// An op is a struct of attributes with a name, a shape rule (`infer`) and, if it computes, a cost.
using Op =
    std::variant<Conv, SplitConv, ConvTranspose, Dense, MatMul, Pool, Lrn, Resize, Unary, Binary,
                 Affine, Select, Cast, Reduce, Softmax, LayerNorm, Copy, Reshape, Transpose, Slice,
                 Broadcast, Concat, Pad, Gather, TopK, NonMaxSuppression, DetectionOutput, RoiPool,
                 RoiAlign, Quantize, Dequantize, QuantizedConv, QuantizedPool, BatchNorm, Moments,
                 Normalize, Dropout, WeightGradient, ActivationGradient, PoolGradient, LrnGradient,
                 NormalizeSums, NormalizeGradient, ScatterAdd>;

std::string_view op_name(const Op& op);

// Checks the attributes and inputs, and gives the types of the outputs.
std::vector<TensorType> infer(const Op& op, const Operands& inputs);

// Nominal floating-point operations. A multiply-add counts as two; bias and fused stages are free.
int64_t flops(const Op& op, const Operands& inputs);

}  // namespace lamina
