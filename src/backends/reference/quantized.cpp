#include <cmath>

#include "backends/reference/compute.h"
#include "backends/reference/elements.h"
#include "backends/reference/evaluate.h"
#include "backends/reference/strided.h"

namespace lamina::reference {
namespace {

Tensor result_of(const Op& op, const Inputs& in) { return evaluate(op, in)[0]; }

void store(const Tensor& real, const std::optional<Quantization>& output, Tensor& y) {
  if (output) return compute(Quantize{*output}, {real}, y);
  y = real;
}

// Whole numbers are multiplied and added exactly, and scaled after that.
Tensor biased_sums(const QuantizedConv& op, const Inputs& in) {
  Tensor sums = result_of(Conv{op.window, op.groups},
                          {result_of(Dequantize{{1, op.data.zero_point}}, {in[kData]}),
                           result_of(Dequantize{}, {in[kWeights]})});
  const Shape& shape = sums.shape();
  const std::span<float> values = sums.mutable_values<float>();
  for (int64_t index = 0; index < sums.size(); ++index) {
    const int64_t channel = index / (shape[2] * shape[3]) % shape[1];
    const double scale = op.data.scale * element_or(in, kWeightScales, channel, 1);
    values[index] = static_cast<float>(values[index] * scale + element_or(in, kBias, channel, 0));
  }
  return sums;
}

}  // namespace

void compute(const Quantize& op, const Inputs& in, Tensor& y) {
  const std::span<const float> x = in[0]->values<float>();
  const ElementWriter writer(y);
  for (int64_t index = 0; index < y.size(); ++index) {
    const double steps = std::nearbyint(x[index] / op.output.scale);
    writer.set<double>(index, std::isnan(steps) ? -INFINITY : steps + op.output.zero_point);
  }
}

void compute(const Dequantize& op, const Inputs& in, Tensor& y) {
  const ElementReader reader(*in[0]);
  const Tensor factors = in.size() > 1 && in[1] ? *in[1] : Tensor::of<float>({}, {1});
  const float* factor = factors.values<float>().data();
  float* out = y.mutable_values<float>().data();
  for_each_element<1>(y.shape(), {stretch(factors, y.shape())}, [&](int64_t index, const auto& at) {
    const double steps = reader.get<double>(index) - op.data.zero_point;
    out[index] = static_cast<float>(steps * op.data.scale * factor[at[0]]);
  });
}

void compute(const QuantizedConv& op, const Inputs& in, Tensor& y) {
  Tensor real = biased_sums(op, in);
  if (const auto& steps = op.before_residual) {
    real = result_of(Dequantize{*steps}, {result_of(Quantize{*steps}, {real})});
  }
  if (const std::optional<Tensor>& residual = in[kResidual]) {
    const bool is_real = residual->dtype() == DType::f32;
    real = result_of(Binary{},
                     {real, is_real ? *residual : result_of(Dequantize{op.residual}, {residual})});
  }
  store(result_of(Unary{op.activation}, {real}), op.output, y);
}

void compute(const QuantizedPool& op, const Inputs& in, Tensor& y) {
  store(result_of(op.pool, {result_of(Dequantize{op.data}, in)}), op.output, y);
}

}  // namespace lamina::reference
