#pragma once

#include "graph/graph.h"

namespace lamina::optimizer {

// The real numbers that a tensor's integers cover. It always holds 0.
struct Range {
  float low = 0;
  float high = 0;

  void include(const Range& other) {
    *this = {std::min(low, other.low), std::max(high, other.high)};
  }
  Quantization as_uint8() const;
};

// What calibration has seen of one float32 tensor.
class Statistics {
 public:
  void add(const Tensor& tensor);

  // Chooses the range, and frees the counts, which take 128 kB. Nothing may be added after it.
  void finish();

  // The range in which uint8 has the least cubed error. Rare large values are given up for it.
  const Range& range() const { return range_; }

  // Channels are axis 1 of a picture, and the last axis of any other tensor.
  double channel_mean(int64_t channel) const { return sums_[channel] / cells_; }

 private:
  std::vector<int64_t> counts_;  // by the leading bits of the float, so no range is needed first
  Range range_;                  // the extremes, until `finish`
  std::vector<double> sums_;
  double cells_ = 0;  // of each channel
};

}  // namespace lamina::optimizer
