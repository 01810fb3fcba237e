// Batch norm and dropout, and their gradients.
#include <cmath>

#include "backends/reference/compute.h"
#include "backends/reference/scalar.h"

namespace lamina::reference {
namespace {

int64_t channel_size(const Tensor& x) { return x.size() / x.shape()[1]; }

// Calls `body(index, channel)` for each element.
template <class Body>
void for_each_by_channel(const Tensor& x, const Body& body) {
  if (x.size() == 0) return;
  const int64_t run = channel_size(x) / x.shape()[0];
  const int64_t channels = x.shape()[1];
  for (int64_t line = 0, lines = x.size() / run; line < lines; ++line) {
    for (int64_t index = line * run; index < (line + 1) * run; ++index)
      body(index, line % channels);
  }
}

Tensor narrowed(const std::vector<double>& values) {
  return Tensor::of({std::ssize(values)}, std::vector<float>(values.begin(), values.end()));
}

// What Normalize does to one channel.
struct Channel {
  double mean;
  double deviation;
  double scale;
  double shift;

  double standard(double x) const { return (x - mean) / deviation; }
  double operator()(double x) const { return standard(x) * scale + shift; }
};

std::vector<Channel> channels_of(const Inputs& in, const Tensor& mean, const Tensor& variance,
                                 double epsilon, double share = 1) {
  std::vector<Channel> channels(mean.size());
  for (int64_t index = 0; index < mean.size(); ++index) {
    channels[index] = {mean.values<float>()[index] * share,
                       std::sqrt(variance.values<float>()[index] * share + epsilon),
                       element_or(in, kWeights, index, 1), element_or(in, kBias, index, 0)};
  }
  return channels;
}

std::vector<Channel> channels_of(const Normalize& op, const Inputs& in) {
  return channels_of(in, *in[Normalize::kMean], *in[Normalize::kVariance], op.epsilon);
}

// Calls `body(index, channel number, channel, n, g)` for each element, as the ops' formulas say.
template <class Body>
void for_each_gradient(const Normalize& op, const Inputs& in, const Body& body) {
  const std::vector<Channel> channels = channels_of(op, in);
  const float* x = in[kData]->values<float>().data();
  const float* dy = in[kResidual]->values<float>().data();
  for_each_by_channel(*in[kData], [&](int64_t index, int64_t number) {
    const Channel& channel = channels[number];
    body(index, number, channel, channel.standard(x[index]),
         pass_back(op.activation, channel(x[index]), dy[index]));
  });
}

}  // namespace

std::vector<Tensor> compute_all(const Moments&, const Inputs& in) {
  const float* x = in[0]->values<float>().data();
  std::vector<double> means(in[0]->shape()[1]);
  std::vector<double> variances(means.size());
  const double share = static_cast<double>(means.size()) / static_cast<double>(in[0]->size());
  for_each_by_channel(*in[0], [&](int64_t i, int64_t c) { means[c] += x[i] * share; });
  for_each_by_channel(*in[0], [&](int64_t i, int64_t c) {
    variances[c] += (x[i] - means[c]) * (x[i] - means[c]) * share;
  });
  return {narrowed(means), narrowed(variances)};
}

void compute(const BatchNorm& op, const Inputs& in, Tensor& y) {
  const double count = op.by_batch ? 1 : element_or(in, BatchNorm::kCount, 0, 1);
  const std::vector<Tensor> moments =
      op.by_batch ? compute_all(Moments{}, in)
                  : std::vector{*in[BatchNorm::kRunningMean], *in[BatchNorm::kRunningVariance]};
  const std::vector<Channel> channels =
      channels_of(in, moments[0], moments[1], op.epsilon, count == 0 ? 0 : 1 / count);
  const float* x = in[kData]->values<float>().data();
  float* out = y.mutable_values<float>().data();
  for_each_by_channel(
      y, [&](int64_t i, int64_t c) { out[i] = static_cast<float>(channels[c](x[i])); });
}

void compute(const Normalize& op, const Inputs& in, Tensor& y) {
  const std::vector<Channel> channels = channels_of(op, in);
  const float* x = in[kData]->values<float>().data();
  float* out = y.mutable_values<float>().data();
  for_each_by_channel(y, [&](int64_t i, int64_t c) {
    const double sum = channels[c](x[i]) + element_or(in, kResidual, i, 0);
    out[i] = static_cast<float>(activate(op.activation, sum));
  });
}

std::vector<Tensor> compute_all(const NormalizeSums& op, const Inputs& in) {
  std::vector<double> scales(in[kData]->shape()[1]);
  std::vector<double> shifts(scales.size());
  for_each_gradient(op.forward, in, [&](int64_t, int64_t c, const Channel&, double n, double g) {
    scales[c] += g * n;
    shifts[c] += g;
  });
  return {narrowed(scales), narrowed(shifts)};
}

void compute(const NormalizeGradient& op, const Inputs& in, Tensor& y) {
  const auto count = static_cast<double>(channel_size(y));
  float* dx = y.mutable_values<float>().data();
  for_each_gradient(
      op.forward, in, [&](int64_t i, int64_t c, const Channel& channel, double n, double g) {
        const double lost =
            n * element_or(in, op.kScaleGradient, c, 0) + element_or(in, op.kShiftGradient, c, 0);
        dx[i] = static_cast<float>((g - lost / count) * channel.scale / channel.deviation);
      });
}

void compute(const Dropout& op, const Inputs& in, Tensor& y) {
  if (in.size() < 2 || !in[1]) return in[0]->read_bytes(0, {y.mutable_data(), y.byte_size()});
  const std::span<const int32_t> seed = in[1]->values<int32_t>();
  const uint32_t key = op.key(seed[0]);
  const float* x = in[0]->values<float>().data();
  float* out = y.mutable_values<float>().data();
  for (int64_t index = 0; index < y.size(); ++index) {
    const auto counter = static_cast<uint32_t>(static_cast<uint64_t>(seed[1]) * y.size() + index);
    const bool stays = Dropout::scramble(Dropout::scramble(counter) ^ key) >> 8 >= op.threshold();
    out[index] = stays ? static_cast<float>(x[index] / (1.0 - op.ratio)) : 0;
  }
}

}  // namespace lamina::reference
