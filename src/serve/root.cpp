#include "serve/root.h"

#include <algorithm>
#include <climits>
#include <memory>
#include <mutex>

#include "core/error.h"
#include "core/file_guard.h"

namespace lamina::serve {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

Root::Root(const fs::path& folder) {
  std::error_code error;
  folder_ = canonical(folder, error);
  if (error || !is_directory(folder_)) fail("the root {} is not a folder", folder.string());
  file_guard = [this, mutex = std::make_shared<std::mutex>()](const fs::path& file) {
    std::error_code ignored;
    const std::lock_guard lock(*mutex);
    chosen_.insert(canonical(file, ignored));
  };
}

Root::~Root() { file_guard = nullptr; }

void Root::confine() {
  current_path(folder_);
  file_guard = [this](const fs::path& file) {
    std::error_code error;
    const fs::path real = canonical(file, error);
    if (error || !chosen_.contains(real)) resolve(file.string());
  };
}

// Part by part, since weakly_canonical stops following links at the first part that is missing.
std::optional<fs::path> Root::find(std::string_view path) const {
  if (path.empty() || path.size() >= PATH_MAX || path.find('\0') != path.npos) return std::nullopt;
  fs::path real;
  for (const fs::path& part : folder_ / path) {
    std::error_code error;
    if (part.empty() || part == ".") continue;
    real = part == ".." ? real.parent_path() : real / part;
    if (!is_symlink(real, error)) continue;
    real = canonical(real, error);
    if (error) return std::nullopt;
  }
  return is_within(real, folder_) ? std::optional(real) : std::nullopt;
}

fs::path Root::resolve(std::string_view path) const {
  if (std::optional<fs::path> found = find(path)) return *found;
  fail("the path '{:.200}' does not lead into the server's root: see --root", path);
}

}  // namespace lamina::serve
