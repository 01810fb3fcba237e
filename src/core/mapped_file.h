#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <string_view>

#include "lamina/tensor.h"

namespace lamina {

// A read-only file. Parsers walk `bytes`; weights stay in the file as deferred tensors.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  // The little-endian elements at `offset`, which need no alignment. Reading them adds nothing to
  // the resident memory, and throws if the file was rewritten since it was opened.
  Tensor tensor_at(size_t offset, TensorType type) const;

 private:
  explicit MappedFile(std::filesystem::path path) : path_(std::move(path)) {}
  void read(size_t offset, std::span<std::byte> out) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  struct stat opened_{};
  std::string_view bytes_;
};

}  // namespace lamina
