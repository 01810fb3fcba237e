#pragma once

#include "backends/backend.h"
#include "train/course.h"
#include "train/group.h"

namespace lamina::train {

struct Score {
  Measures measures;
  std::vector<Verdict> verdicts;  // on the pictures that this process saw
};

// The means of the outputs of a course's tests on its present weights, or nothing if `stop` came
// first. Each test starts at its first picture, and the group shares the work.
std::optional<Score> score(const Course& course, const std::shared_ptr<Backend>& backend,
                           Group& group, int threads, const std::atomic<bool>& stop);

}  // namespace lamina::train
