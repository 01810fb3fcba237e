#include "backends/gpu/dependencies.h"

#include <bitset>

#include "backends/gpu/kernels/source.h"

namespace lamina::gpu {
namespace {

// Every so many steps, one waits for all before it, and all after it wait for that one. That keeps
// the work linear.
constexpr size_t kStretch = 256;

bool conflict(const Region& a, const Region& b) {
  if (!(a.written || b.written) || a.end <= b.begin || b.end <= a.begin) return false;
  if (a.pitch != b.pitch) return true;
  const int64_t shift = ((b.begin - a.begin) % a.pitch + a.pitch) % a.pitch;
  return shift < a.row || shift + b.row > a.pitch;
}

bool conflict(const std::vector<Region>& first, const std::vector<Region>& second) {
  return std::any_of(first.begin(), first.end(), [&](const Region& a) {
    return std::any_of(second.begin(), second.end(), [&](auto& b) { return conflict(a, b); });
  });
}

}  // namespace

Region region_of(const View& view, size_t offset, bool written) {
  const auto size = static_cast<int64_t>(size_of(view.dtype));
  const auto first = static_cast<int64_t>(offset);
  Region region{first + reach(view).begin * size, first + reach(view).end * size, 1, 1, written};
  if (const int64_t pitch = view.rank() == 4 ? row_pitch(view, 1) : 0; pitch != 0) {
    region.row = view.shape[1] * size;
    region.pitch = pitch * size;
  }
  return region;
}

std::vector<std::vector<size_t>> find_dependencies(std::span<const std::vector<Region>> steps) {
  std::vector<std::vector<size_t>> after(steps.size());
  std::vector<std::bitset<kStretch>> ancestors(steps.size());  // by their place in the stretch
  for (size_t now = 1; now < steps.size(); ++now) {
    const size_t first = (now - 1) / kStretch * kStretch;
    const bool is_barrier = now % kStretch == 0;
    for (size_t earlier = now; earlier-- > first;) {
      if (ancestors[now][earlier - first]) continue;
      const bool at_barrier = is_barrier || (earlier == first && first > 0);
      if (!at_barrier && !conflict(steps[earlier], steps[now])) continue;
      after[now].push_back(earlier);
      ancestors[now] |= ancestors[earlier];
      ancestors[now].set(earlier - first);
    }
    if (is_barrier) ancestors[now].reset();
  }
  return after;
}

}  // namespace lamina::gpu
