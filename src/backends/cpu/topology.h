#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace lamina::cpu {

// The CPUs that this process can keep busy: those in its affinity mask, or fewer if a cgroup that
// holds it has a quota. `root` stands for "/".
int available_cpus(const std::filesystem::path& root = "/");

struct Caches {
  size_t l2_bytes;  // of one core
  size_t l3_bytes;  // 0 if there is none
};
const Caches& caches();

std::string processor_name();

// The extensions that Highway has no target for.
struct DotProducts {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx = false;
  bool neon_dot = false;
};

// Tests may turn some off, to reach the kernels of lesser CPUs.
DotProducts& dot_products();

}  // namespace lamina::cpu
