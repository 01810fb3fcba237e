#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/error.h"

// The limits that several readers share. docs/limits.md lists them all.
namespace lamina {

inline constexpr size_t kMaxNodes = 1'000'000;
inline constexpr int64_t kMaxFeatureSide = int64_t{1} << 24;  // kernels keep a table for each side
inline constexpr size_t kMaxProtobufBytes = (size_t{2} << 30) - 1;  // the format's own limit
inline constexpr size_t kMaxListBytes = size_t{1} << 30;            // of labels or of pictures
inline constexpr size_t kMaxSettingsBytes = size_t{16} << 20;       // JSON about preprocessing

// Gives back a file's bytes, unless there are too many.
inline std::string_view at_most(size_t limit, std::string_view bytes) {
  if (bytes.size() > limit) fail("the file has {} bytes, expected at most {}", bytes.size(), limit);
  return bytes;
}

}  // namespace lamina
