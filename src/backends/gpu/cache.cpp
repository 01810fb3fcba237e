#include "backends/gpu/cache.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/error.h"
#include "core/replace_file.h"

namespace lamina::gpu {
namespace {

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(text));
}

// Empty if the user has no cache folder.
std::filesystem::path entry_path(std::string_view kind, std::string_view key) {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "."}, {"HOME", ".cache"}}) {
    const char* folder = std::getenv(variable);
    if (folder == nullptr || *folder != '/') continue;
    return std::filesystem::path(folder) / below / "lamina" / kind / digest(key);
  }
  return {};
}

}  // namespace

// An entry is the digest of its value, its key, and its value, each after a line break.
std::optional<std::string> read_cache(std::string_view kind, std::string_view key) {
  std::ifstream file(entry_path(kind, key), std::ios::binary);
  std::string check;
  std::getline(file, check);
  std::ostringstream rest;
  rest << file.rdbuf();
  if (rest.view().size() <= key.size() || !rest.view().starts_with(key)) return std::nullopt;
  const std::string_view value = rest.view().substr(key.size() + 1);
  return digest(value) == check ? std::optional<std::string>(value) : std::nullopt;
}

void write_cache(std::string_view kind, std::string_view key, std::string_view value) {
  const std::filesystem::path path = entry_path(kind, key);
  if (path.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  try {
    replace_file(path, fmt::format("{}\n{}\n{}", digest(value), key, value));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the work is only done again
  }
}

}  // namespace lamina::gpu
