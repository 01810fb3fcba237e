#pragma once

#include "train/course.h"

namespace lamina::train {

// What a run has learnt, besides the weights in its course.
struct State {
  int64_t iteration = 0;
  std::vector<std::vector<Tensor>> history;  // each of the rule's values, by parameter
};

// The state before the first iteration. It also moves the course's weights into memory of their
// own, which training may write and the tests share.
State initial_state(Course& course);

// A .solverstate, as Caffe reads it, with the weights added. `weights_file` is for Caffe alone.
std::string serialize_state(const Course& course, const State& state,
                            const std::filesystem::path& weights_file);

// Overwrites the state and the course's weights. Throws if the file is of another course.
void restore_state(const std::filesystem::path& path, Course& course, State& state);

}  // namespace lamina::train
