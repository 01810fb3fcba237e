#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace lamina {

// Memory that is needed from the start of one step to the end of another.
struct Lifetime {
  size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
};

struct MemoryPlan {
  std::vector<size_t> offsets;  // one for each lifetime, on multiples of kArenaAlignment
  size_t bytes = 0;
};

// Packs the blocks into one arena, so that no two that are alive together overlap.
MemoryPlan plan_memory(std::span<const Lifetime> lifetimes);

}  // namespace lamina
