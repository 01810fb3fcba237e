#pragma once

#include "backends/backend.h"

namespace lamina::gpu {

// Steps that are enqueued as one, while the copies for other stretches go on.
struct Stretch {
  size_t begin = 0;
  size_t end = 0;
  std::vector<size_t> inputs;   // the ports that no earlier step reads
  std::vector<size_t> outputs;  // those that no later step touches
};

// Cuts the schedule where ports of at least `bytes` can travel beside the steps on the other side
// of the cut. Each step that is `alone` is a stretch. There is at least one.
std::vector<Stretch> cut_into_stretches(const Schedule& schedule, const std::vector<bool>& alone,
                                        size_t bytes);

}  // namespace lamina::gpu
