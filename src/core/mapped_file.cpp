#include "core/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/error.h"
#include "core/file_guard.h"
#include "core/memory.h"

namespace lamina {
namespace {

[[noreturn]] void fail_to_read(const std::filesystem::path& path) {
  fail("cannot read {}: {}", path.string(), std::generic_category().message(errno));
}

// A large ONNX model may keep each tensor in a file, and the usual soft limit is 1,024 files.
int open_to_read(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  rlimit files{};
  if (descriptor >= 0 || errno != EMFILE || getrlimit(RLIMIT_NOFILE, &files) != 0 ||
      files.rlim_cur == files.rlim_max) {
    return descriptor;
  }
  files.rlim_cur = files.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &files) == 0 ? open_to_read(path) : descriptor;
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  if (file_guard) file_guard(path);
  std::shared_ptr<MappedFile> file(new MappedFile(path));
  file->descriptor_ = open_to_read(path);
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &file->opened_) != 0) fail_to_read(path);
  if (!S_ISREG(file->opened_.st_mode)) fail("{} is not a regular file", path.string());
  if (const auto size = static_cast<size_t>(file->opened_.st_size); size > 0) {
    void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file->descriptor_, 0);
    if (mapping == MAP_FAILED && errno == ENOMEM) fail_for_memory(path.string(), size);
    if (mapping == MAP_FAILED) fail_to_read(path);
    file->bytes_ = {static_cast<const char*>(mapping), size};
  }
  if (file->bytes_.starts_with("version https://git-lfs.")) {
    fail("{} is a Git LFS pointer, not the file itself: run `git lfs pull`", path.string());
  }
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

Tensor MappedFile::tensor_at(size_t offset, TensorType type) const {
  if (offset > bytes_.size() || type.byte_size() > bytes_.size() - offset) {
    fail("{} bytes at offset {} pass the end of {}, which has {}", type.byte_size(), offset,
         path_.string(), bytes_.size());
  }
  const size_t element_size = size_of(type.dtype);
  return Tensor::deferred(std::move(type), [file = shared_from_this(), offset, element_size](
                                               int64_t first, std::span<std::byte> out) {
    file->read(offset + static_cast<size_t>(first) * element_size, out);
  });
}

void MappedFile::read(size_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0) fail_to_read(path_);
    if (count == 0) break;
    offset += static_cast<size_t>(count);
    out = out.subspan(static_cast<size_t>(count));
  }
  struct stat now{};
  if (fstat(descriptor_, &now) != 0) fail_to_read(path_);
  if (!out.empty() || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    fail("{} changed after it was loaded; load it again", path_.string());
  }
}

}  // namespace lamina
