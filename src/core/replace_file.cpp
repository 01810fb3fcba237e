#include "core/replace_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "core/error.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, int code) {
  fail("cannot write {}: {}", path.string(), std::generic_category().message(code));
}

// The file that `path` leads to, if this process may replace it.
fs::path writable_target(const fs::path& path) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) cannot_write(path, error.value());
  if (access((target.parent_path() / "").c_str(), W_OK) != 0) cannot_write(path, errno);
  if (fs::exists(target, error)) {
    if (!fs::is_regular_file(target)) fail("cannot write {}: not a regular file", path.string());
    if (access(target.c_str(), W_OK) != 0) cannot_write(path, errno);
  }
  return target;
}

}  // namespace

void check_replaceable(const fs::path& path) { writable_target(path); }

void replace_file(const fs::path& path, std::string_view bytes) {
  const fs::path target = writable_target(path);
  const fs::path draft = target.parent_path() / fmt::format(".lamina-{:x}", std::random_device()());
  std::FILE* file = std::fopen(draft.c_str(), "wbxe");
  if (!file) cannot_write(path, errno);
  if (struct stat old{}; stat(target.c_str(), &old) == 0) fchmod(fileno(file), old.st_mode & 0777);
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
                       std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (std::fclose(file) != 0 || !written || std::rename(draft.c_str(), target.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    cannot_write(path, code);
  }
}

}  // namespace lamina
