#pragma once

#include "graph/op.h"

// One overload for each op of one output. Each fills `y`, which has the inferred type and is not
// empty, from inputs that the op's shape rule has accepted.
namespace lamina::reference {

using Inputs = std::vector<std::optional<Tensor>>;

// Element `index` of an optional float32 input.
inline double element_or(const Inputs& in, size_t input, int64_t index, double absent) {
  return input < in.size() && in[input] ? in[input]->values<float>()[index] : absent;
}

void compute(const Conv& op, const Inputs& in, Tensor& y);
void compute(const ConvTranspose& op, const Inputs& in, Tensor& y);
void compute(const Dense& op, const Inputs& in, Tensor& y);
void compute(const MatMul& op, const Inputs& in, Tensor& y);

void compute(const Pool& op, const Inputs& in, Tensor& y);
void compute(const Lrn& op, const Inputs& in, Tensor& y);
void compute(const Resize& op, const Inputs& in, Tensor& y);

void compute(const Unary& op, const Inputs& in, Tensor& y);
void compute(const Binary& op, const Inputs& in, Tensor& y);
void compute(const Affine& op, const Inputs& in, Tensor& y);
void compute(const Select& op, const Inputs& in, Tensor& y);
void compute(const Cast& op, const Inputs& in, Tensor& y);

void compute(const Quantize& op, const Inputs& in, Tensor& y);
void compute(const Dequantize& op, const Inputs& in, Tensor& y);
void compute(const QuantizedConv& op, const Inputs& in, Tensor& y);
void compute(const QuantizedPool& op, const Inputs& in, Tensor& y);

void compute(const Reduce& op, const Inputs& in, Tensor& y);
void compute(const Softmax& op, const Inputs& in, Tensor& y);
void compute(const LayerNorm& op, const Inputs& in, Tensor& y);

void compute(const Copy& op, const Inputs& in, Tensor& y);
void compute(const Reshape& op, const Inputs& in, Tensor& y);
void compute(const Transpose& op, const Inputs& in, Tensor& y);
void compute(const Slice& op, const Inputs& in, Tensor& y);
void compute(const Broadcast& op, const Inputs& in, Tensor& y);
void compute(const Concat& op, const Inputs& in, Tensor& y);
void compute(const Pad& op, const Inputs& in, Tensor& y);
void compute(const Gather& op, const Inputs& in, Tensor& y);

void compute(const TopK& op, const Inputs& in, Tensor& y);
void compute(const RoiPool& op, const Inputs& in, Tensor& y);
void compute(const RoiAlign& op, const Inputs& in, Tensor& y);

void compute(const BatchNorm& op, const Inputs& in, Tensor& y);
void compute(const Normalize& op, const Inputs& in, Tensor& y);
void compute(const Dropout& op, const Inputs& in, Tensor& y);

void compute(const WeightGradient& op, const Inputs& in, Tensor& y);
void compute(const ActivationGradient& op, const Inputs& in, Tensor& y);
void compute(const PoolGradient& op, const Inputs& in, Tensor& y);
void compute(const LrnGradient& op, const Inputs& in, Tensor& y);
void compute(const NormalizeGradient& op, const Inputs& in, Tensor& y);
void compute(const ScatterAdd& op, const Inputs& in, Tensor& y);

// These make all of their outputs.
std::vector<Tensor> compute_all(const Moments& op, const Inputs& in);
std::vector<Tensor> compute_all(const NormalizeSums& op, const Inputs& in);

// These give their second output, the count of real rows.
int64_t compute_rows(const NonMaxSuppression& op, const Inputs& in, Tensor& y);
int64_t compute_rows(const DetectionOutput& op, const Inputs& in, Tensor& y);

}  // namespace lamina::reference
