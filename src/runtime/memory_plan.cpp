#include "runtime/memory_plan.h"

#include <algorithm>
#include <set>

#include "backends/backend.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina {
namespace {

// With more blocks than this alive at once, the longest-lived get memory of their own. That keeps
// the work linear in the number of blocks.
constexpr size_t kMaxRivals = 128;
constexpr size_t kRecentCount = 4;
constexpr size_t kUnplaced = SIZE_MAX;

struct Block {
  size_t bytes = 0;
  std::vector<int> rivals;  // alive at the same time
  std::vector<int> recent;  // the last to be freed before this one is needed, newest first
  bool shares = true;
};

std::vector<Block> find_rivals(std::span<const Lifetime> lifetimes, std::span<const int> by_birth) {
  std::vector<Block> blocks(lifetimes.size());
  std::set<std::pair<int, int>> alive;  // last step and index
  std::vector<int> recent;
  for (const int index : by_birth) {
    const Lifetime& lifetime = lifetimes[index];
    while (!alive.empty() && alive.begin()->first < lifetime.first_step) {
      recent.insert(recent.begin(), alive.extract(alive.begin()).value().second);
      recent.resize(std::min(recent.size(), kRecentCount));
    }
    Block& block = blocks[index];
    block.bytes = round_up(static_cast<int64_t>(lifetime.bytes), kArenaAlignment);
    block.recent = recent;
    for (const auto& [last_step, rival] : alive) {
      block.rivals.push_back(rival);
      blocks[rival].rivals.push_back(index);
    }
    alive.emplace(lifetime.last_step, index);
    if (alive.size() > kMaxRivals) {
      blocks[alive.extract(std::prev(alive.end())).value().second].shares = false;
    }
  }
  return blocks;
}

size_t find_offset(const Block& block, const std::vector<Block>& blocks, const MemoryPlan& plan,
                   bool prefer_warm) {
  std::vector<std::pair<size_t, size_t>> taken;
  for (const int rival : block.rivals) {
    const size_t start = plan.offsets[rival];
    if (start != kUnplaced) taken.emplace_back(start, start + blocks[rival].bytes);
  }
  std::sort(taken.begin(), taken.end());
  const auto first_gap = [&](size_t offset) {
    for (const auto& [start, end] : taken) {
      if (start < offset + block.bytes) offset = std::max(offset, end);
    }
    return offset;
  };
  for (const int freed : block.recent) {
    const size_t offset = plan.offsets[freed];
    if (prefer_warm && offset != kUnplaced && first_gap(offset) == offset) return offset;
  }
  return first_gap(0);
}

MemoryPlan pack(const std::vector<Block>& blocks, std::span<const int> order, bool prefer_warm) {
  constexpr size_t kMaxBytes = size_t{1} << 60;
  MemoryPlan plan{std::vector<size_t>(blocks.size(), kUnplaced)};
  for (const int index : order) {
    const Block& block = blocks[index];
    plan.offsets[index] = block.shares ? find_offset(block, blocks, plan, prefer_warm) : plan.bytes;
    plan.bytes = std::max(plan.bytes, plan.offsets[index] + block.bytes);
    if (plan.bytes > kMaxBytes) fail("the activations need more memory than any machine has");
  }
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes) {
  std::vector<int> order;
  for (int index = 0; index < std::ssize(lifetimes); ++index) {
    if (lifetimes[index].bytes > 0) order.push_back(index);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return lifetimes[a].first_step < lifetimes[b].first_step; });
  const std::vector<Block> blocks = find_rivals(lifetimes, order);

  // Large blocks go first, and small ones fill the gaps.
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::pair(blocks[a].shares, blocks[a].bytes) >
           std::pair(blocks[b].shares, blocks[b].bytes);
  });
  // Memory that was just freed is likely still in cache, so take it unless the arena would grow.
  MemoryPlan warm = pack(blocks, order, true);
  MemoryPlan low = pack(blocks, order, false);
  MemoryPlan plan = std::move(warm.bytes <= low.bytes ? warm : low);
  std::replace(plan.offsets.begin(), plan.offsets.end(), kUnplaced, size_t{0});
  return plan;
}

}  // namespace lamina
