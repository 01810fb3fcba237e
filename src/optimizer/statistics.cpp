#include "optimizer/statistics.h"

#include <bit>
#include <cmath>

#include "core/error.h"

namespace lamina::optimizer {
namespace {

constexpr int kDroppedBits = 18;  // leaves 32 bins for each power of two
constexpr float kSteps = UINT8_MAX;

struct Bin {
  double centre;
  double count;
};

double cube(double value) { return value * value * value; }

// Squares would give up too many of the large values, which carry much of a network's signal.
double cubed_error(const std::vector<Bin>& bins, const Range& range) {
  const double step = (double{range.high} - range.low) / kSteps;
  double sum = 0;
  for (const auto& [centre, count] : bins) {
    const double clipped = std::max({centre - range.high, range.low - centre, 0.0});
    sum += count * (cube(clipped) + std::min(cube(std::abs(centre)), cube(step / 2) / 4));
  }
  return sum;
}

}  // namespace

Quantization Range::as_uint8() const {
  const float scale = high / kSteps - low / kSteps;
  if (!std::isnormal(scale)) return {};
  return {scale, static_cast<int32_t>(std::min(std::round(-low / scale), kSteps))};
}

void Statistics::add(const Tensor& tensor) {
  if (tensor.size() == 0) return;
  const Shape& shape = tensor.shape();
  const int64_t channels = shape.empty() ? 1 : shape.size() == 4 ? shape[1] : shape.back();
  const int64_t run = shape.size() == 4 ? shape[2] * shape[3] : 1;
  counts_.resize(size_t{1} << (32 - kDroppedBits));
  sums_.resize(channels);
  cells_ += static_cast<double>(tensor.size()) / static_cast<double>(channels);
  int64_t* counts = counts_.data();
  auto [low, high] = range_;
  const float* value = tensor.values<float>().data();
  for (int64_t plane = 0; plane < tensor.size() / run; ++plane) {
    double sum = 0;
    for (const float* end = value + run; value != end; ++value) {
      if (*value == 0) continue;  // it is stored exactly, and most of a ReLU's output
      ++counts[std::bit_cast<uint32_t>(*value) >> kDroppedBits];
      low = *value < low ? *value : low;
      high = *value > high ? *value : high;
      sum += *value;
    }
    if (!std::isfinite(sum)) fail("it holds an infinity or a NaN, which cannot be quantised");
    sums_[plane % channels] += sum;
  }
  range_ = {low, high};
}

void Statistics::finish() {
  constexpr int kTrials = 48;
  constexpr float kShrink = 0.95F;
  std::vector<Bin> bins;
  for (uint32_t index = 0; index < counts_.size(); ++index) {
    if (counts_[index] == 0) continue;
    const uint32_t centre = index << kDroppedBits | 1U << (kDroppedBits - 1);
    bins.push_back({std::bit_cast<float>(centre), static_cast<double>(counts_[index])});
  }
  counts_ = std::vector<int64_t>();
  double least = cubed_error(bins, range_);
  for (const auto end : {&Range::high, &Range::low}) {
    Range trial = range_;
    for (int step = 0; step < kTrials && trial.*end != 0; ++step) {
      trial.*end *= kShrink;
      const double error = cubed_error(bins, trial);
      if (error >= least) continue;
      least = error;
      range_ = trial;
    }
  }
}

}  // namespace lamina::optimizer
