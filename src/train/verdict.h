#pragma once

#include <cstdint>
#include <span>

namespace lamina::train {

// What a classifier made of one test picture.
struct Verdict {
  int64_t label = 0;
  int64_t guess = 0;
  int64_t rank = 0;            // how many other classes score at least as high as the label
  double log_probability = 0;  // of the label
};

Verdict judge(std::span<const float> log_probabilities, int64_t label);

}  // namespace lamina::train
