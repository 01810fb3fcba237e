#pragma once

#include <array>

#include "train/solver.h"

// The solvers' arithmetic on a run of weights, in vectors.
namespace lamina::train {

// How many values a rule remembers for each weight.
constexpr int history_count(Rule rule) {
  return rule == Rule::adadelta || rule == Rule::adam ? 2 : 1;
}

struct Update {
  float* weights = nullptr;
  const float* gradients = nullptr;
  std::array<float*, 2> history{};
  int64_t count = 0;

  float gradient_scale = 1;
  float decay = 0;
  float rate = 0;  // with Adam's correction for its first steps
};

// Scales, regularises and steps in one pass. Returns whether all weights are still finite.
bool apply(const Solver& solver, const Update& update);

void add(const float* from, float* to, int64_t count);
double sum_of_squares(const float* values, int64_t count);

}  // namespace lamina::train
