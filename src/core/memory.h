#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace lamina {

// What this process could still allocate, if it had the machine to itself.
struct MemoryRoom {
  size_t bytes = 0;
  size_t limit_bytes = 0;
  const char* limit = "";  // the tightest: the machine, a cgroup or a ulimit

  std::string describe() const;
};

// `root` stands for "/".
MemoryRoom memory_room(const std::filesystem::path& root = "/");

// Whether so much more may be allocated. Small amounts pass at no cost.
bool has_memory_for(size_t bytes);

// Throws "WHAT needs 3.2 GB of memory", and says how much there is.
[[noreturn]] void fail_for_memory(std::string_view what, size_t bytes);

std::string memory_amount(size_t bytes);  // "150 MB" or "3.2 GB"

}  // namespace lamina
