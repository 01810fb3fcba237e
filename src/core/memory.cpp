#include "core/memory.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "core/cgroups.h"
#include "core/error.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

struct Usage {
  size_t mapped = 0;
  size_t resident = 0;  // without files' pages, which the system can drop
  size_t data = 0;
};

Usage usage(const fs::path& root) {
  std::array<size_t, 6> pages{};
  std::ifstream file(root / "proc/self/statm");
  for (size_t& count : pages) file >> count;
  const size_t page = sysconf(_SC_PAGESIZE);
  return {pages[0] * page, (pages[1] - pages[2]) * page, pages[5] * page};
}

size_t machine_limit() {
  struct sysinfo facts{};
  return sysinfo(&facts) == 0 ? (facts.totalram + facts.totalswap) * facts.mem_unit : SIZE_MAX;
}

size_t cgroup_limit(const fs::path& root) {
  size_t limit = SIZE_MAX;
  for (const fs::path& folder : cgroup_folders("memory", root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (size_t bytes = 0; std::ifstream(folder / name) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

size_t resource_limit(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace

std::string MemoryRoom::describe() const {
  return fmt::format("{} leaves {} of its {}", limit, memory_amount(bytes),
                     memory_amount(limit_bytes));
}

MemoryRoom memory_room(const fs::path& root) {
  const auto room = [](const char* name, size_t limit, size_t used) {
    return MemoryRoom{limit - std::min(used, limit), limit, name};
  };
  const Usage used = usage(root);
  return std::ranges::min({room("the machine", machine_limit(), used.resident),
                           room("the cgroup", cgroup_limit(root), used.resident),
                           room("ulimit -v", resource_limit(RLIMIT_AS), used.mapped),
                           room("ulimit -d", resource_limit(RLIMIT_DATA), used.data)},
                          {}, &MemoryRoom::bytes);
}

bool has_memory_for(size_t bytes) {
  // Asking reads a few files, which is nothing beside filling this much.
  constexpr size_t kWorthAsking = size_t{64} << 20;
  return bytes < kWorthAsking || bytes <= memory_room().bytes;
}

void fail_for_memory(std::string_view what, size_t bytes) {
  const MemoryRoom room = memory_room();
  throw OutOfMemory(fmt::format("{} needs {} of memory, but {}", what, memory_amount(bytes),
                                bytes > room.bytes ? room.describe() : "the system refused that"));
}

std::string memory_amount(size_t bytes) {
  const double megabytes = static_cast<double>(bytes) / 1e6;
  if (megabytes >= 999.5) return fmt::format("{:.1f} GB", megabytes / 1000);
  return fmt::format("{:.{}f} MB", megabytes, megabytes < 10 ? 1 : 0);
}

}  // namespace lamina
