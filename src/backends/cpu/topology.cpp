#include "backends/cpu/topology.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>

#include "core/cgroups.h"
#include "core/math.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace lamina::cpu {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int>::max();

int64_t affinity_cpus() {
  std::array<cpu_set_t, 8> mask{};
  return sched_getaffinity(0, sizeof mask, mask.data()) == 0 ? CPU_COUNT_S(sizeof mask, mask.data())
                                                             : 1;
}

// Version 2 of cgroups keeps quota and period in one file, and version 1 in two.
int64_t quota_cpus(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kUnlimited;
}

int64_t cgroup_cpus(const fs::path& root) {
  int64_t cpus = kUnlimited;
  for (const fs::path& group : cgroup_folders("cpu", root))
    cpus = std::min(cpus, quota_cpus(group));
  return cpus;
}

size_t cache_bytes(int index) {
  size_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/size") >>
      kibibytes;
  return kibibytes << 10;
}

}  // namespace

int available_cpus(const fs::path& root) {
  return static_cast<int>(std::min(affinity_cpus(), cgroup_cpus(root)));
}

const Caches& caches() {
  constexpr size_t kSmallestL2 = size_t{256} << 10;
  static const Caches kCaches{std::max(cache_bytes(2), kSmallestL2), cache_bytes(3)};
  return kCaches;
}

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "CPU";
}

DotProducts& dot_products() {
  static DotProducts has = [] {
    DotProducts found;
#ifdef __x86_64__
    std::array<unsigned, 4> words{};
    const auto ask = [&](unsigned leaf) {
      return __get_cpuid_count(7, leaf, &words[0], &words[1], &words[2], &words[3]) != 0;
    };
    found.avx512_vnni = ask(0) && (words[2] & bit_AVX512VNNI) != 0;
    found.avx_vnni = ask(1) && (words[0] & bit_AVXVNNI) != 0;
    found.avx512_bf16 = ask(1) && (words[0] & bit_AVX512BF16) != 0;
    // Linux lets a process use the matrix registers only once it has asked.
    constexpr unsigned kAmx = 1U << 22 | 1U << 24 | 1U << 25;
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    found.amx = ask(0) && (words[3] & kAmx) == kAmx &&
                syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
    found.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
    return found;
  }();
  return has;
}

}  // namespace lamina::cpu
