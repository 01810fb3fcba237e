#pragma once

#include <span>
#include <vector>

#include "core/view.h"

namespace lamina::gpu {

// Bytes that a step touches: `row` of every `pitch`, from `begin` up to `end`. The parts of a
// channels-last concatenation interleave in this way.
struct Region {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t row = 1;
  int64_t pitch = 1;
  bool written = false;
};

Region region_of(const View& view, size_t offset, bool written);

// For each step, the fewest earlier ones that it must wait for.
std::vector<std::vector<size_t>> find_dependencies(std::span<const std::vector<Region>> steps);

}  // namespace lamina::gpu
