#pragma once

#include <string>
#include <string_view>

namespace lamina::readers {

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// Refuses more than `max_bytes` before it allocates them.
std::string gunzip(std::string_view bytes, size_t max_bytes);

}  // namespace lamina::readers
