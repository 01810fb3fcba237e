#include <numeric>

#include "backends/reference/compute.h"
#include "backends/reference/scalar.h"
#include "backends/reference/strided.h"

namespace lamina::reference {
namespace {

// Independent sums keep the adders busy, which makes whole networks quick enough to test with.
double dot(const double* a, const float* b, int64_t size) {
  constexpr int kSums = 8;
  std::array<double, kSums> sums{};
  int64_t i = 0;
  for (; i + kSums <= size; i += kSums) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kSums; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < size; ++i) sums[0] += a[i] * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

float finish(const Activation& activation, const Inputs& in, double sum, int64_t channel,
             int64_t index) {
  sum += element_or(in, kBias, channel, 0) + element_or(in, kResidual, index, 0);
  return static_cast<float>(activate(activation, sum));
}

// Calls `body(tap, offset)` for the real cells that the window at `cell` covers in successive
// planes, until `taps` have gone by in the order of the weights.
template <class Body>
void for_each_tap(const Window& window, Pair size, Pair cell, int64_t taps, const Body& body) {
  const int64_t top = cell[0] * window.strides[0] - window.pad_begin[0];
  const int64_t left = cell[1] * window.strides[1] - window.pad_begin[1];
  const int64_t bottom = top + window.extent(0);
  const int64_t right = left + window.extent(1);
  for (int64_t tap = 0, plane = 0; tap < taps; plane += size[0] * size[1]) {
    for (int64_t row = top; row < bottom; row += window.dilations[0]) {
      for (int64_t column = left; column < right; column += window.dilations[1], ++tap) {
        const bool inside = row >= 0 && row < size[0] && column >= 0 && column < size[1];
        if (inside) body(tap, plane + row * size[1] + column);
      }
    }
  }
}

void read_patch(const Window& window, const float* planes, Pair size, Pair cell,
                std::span<double> patch) {
  std::fill(patch.begin(), patch.end(), 0);
  for_each_tap(window, size, cell, std::ssize(patch),
               [&](int64_t tap, int64_t offset) { patch[tap] = planes[offset]; });
}

}  // namespace

void compute(const Conv& op, const Inputs& in, Tensor& y) {
  const Shape& shape = in[kData]->shape();
  const float* x = in[kData]->values<float>().data();
  const float* weights = in[kWeights]->values<float>().data();
  const std::span<float> out = y.mutable_values<float>();
  const int64_t channels = y.shape()[1];
  const int64_t width = y.shape()[3];
  const int64_t pixels = y.shape()[2] * width;
  const int64_t filters = channels / op.groups;
  const int64_t depth = in[kWeights]->size() / channels;
  const int64_t group_size = shape[1] / op.groups * shape[2] * shape[3];
  std::vector<double> patch(depth);
  for (int64_t group = 0; group < shape[0] * op.groups; ++group) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      read_patch(op.window, x + group * group_size, {shape[2], shape[3]},
                 {pixel / width, pixel % width}, patch);
      for (int64_t plane = group * filters; plane < (group + 1) * filters; ++plane) {
        const int64_t channel = plane % channels;
        const int64_t index = plane * pixels + pixel;
        const double sum = dot(patch.data(), weights + channel * depth, depth);
        out[index] = finish(op.activation, in, sum, channel, index);
      }
    }
  }
}

void compute(const ConvTranspose& op, const Inputs& in, Tensor& y) {
  const Shape& from = in[kData]->shape();
  const Shape& to = y.shape();
  const float* x = in[kData]->values<float>().data();
  const float* weights = in[kWeights]->values<float>().data();
  const int64_t pixels = from[2] * from[3];
  const int64_t sources = from[1] / op.groups;
  const int64_t depth = in[kWeights]->size() / from[1];
  const int64_t group_size = to[1] / op.groups * to[2] * to[3];
  std::vector<double> sums(y.size());
  std::vector<double> patch(depth);
  for (int64_t group = 0; group < from[0] * op.groups; ++group) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      std::fill(patch.begin(), patch.end(), 0);
      for (int64_t plane = group * sources; plane < (group + 1) * sources; ++plane) {
        const double value = x[plane * pixels + pixel];
        const float* filter = weights + plane % from[1] * depth;
        for (int64_t tap = 0; tap < depth; ++tap) patch[tap] += value * filter[tap];
      }
      for_each_tap(
          op.window, {to[2], to[3]}, {pixel / from[3], pixel % from[3]}, depth,
          [&](int64_t tap, int64_t cell) { sums[group * group_size + cell] += patch[tap]; });
    }
  }
  const std::span<float> out = y.mutable_values<float>();
  for (int64_t index = 0; index < y.size(); ++index) {
    out[index] = finish({}, in, sums[index], index / (to[2] * to[3]) % to[1], index);
  }
}

void compute(const WeightGradient& op, const Inputs& in, Tensor& y) {
  const Shape& from = in[0]->shape();
  const Shape& to = in[1]->shape();
  const float* x = in[0]->values<float>().data();
  const float* dy = in[1]->values<float>().data();
  const int64_t pixels = to[2] * to[3];
  const int64_t filters = to[1] / op.groups;
  const int64_t depth = y.size() / to[1];
  const int64_t group_size = from[1] / op.groups * from[2] * from[3];
  std::vector<double> sums(y.size());
  std::vector<double> patch(depth);
  for (int64_t group = 0; group < from[0] * op.groups; ++group) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      read_patch(op.window, x + group * group_size, {from[2], from[3]},
                 {pixel / to[3], pixel % to[3]}, patch);
      for (int64_t plane = group * filters; plane < (group + 1) * filters; ++plane) {
        const double value = dy[plane * pixels + pixel];
        double* filter = &sums[plane % to[1] * depth];
        for (int64_t tap = 0; tap < depth; ++tap) filter[tap] += value * patch[tap];
      }
    }
  }
  std::copy(sums.begin(), sums.end(), y.mutable_values<float>().begin());
}

void compute(const Dense& op, const Inputs& in, Tensor& y) {
  const int64_t channels = y.shape().back();
  const int64_t depth = in[kData]->shape().back();
  const float* weights = in[kWeights]->values<float>().data();
  const std::span<float> out = y.mutable_values<float>();
  for (int64_t row = 0; row < y.size() / channels; ++row) {
    const auto features = in[kData]->values<float>().subspan(row * depth, depth);
    const std::vector<double> x(features.begin(), features.end());
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t index = row * channels + channel;
      const double sum = dot(x.data(), weights + channel * depth, depth);
      out[index] = finish(op.activation, in, sum, channel, index);
    }
  }
}

void compute(const MatMul&, const Inputs& in, Tensor& y) {
  const float* a = in[0]->values<float>().data();
  const float* b = in[1]->values<float>().data();
  const std::span<float> out = y.mutable_values<float>();
  const int64_t depth = in[0]->shape().back();
  const int64_t columns = y.shape().back();
  // A row of `a` serves every column of the result, and a column of `b` every row.
  std::array strides{stretch(*in[0], y.shape()), stretch(*in[1], y.shape())};
  strides[0].back() = 0;
  strides[1].end()[-2] = 0;
  for_each_element(y.shape(), strides, [&](int64_t index, const auto& at) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += double{a[at[0] + k]} * b[at[1] + k * columns];
    out[index] = static_cast<float>(sum);
  });
}

}  // namespace lamina::reference
