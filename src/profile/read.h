#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "profile/record.h"

// Reads our records and other tools' logs, gzipped or not, knowing the format by the content.
// Most files hold one result, and none gives fewer. Every result is scrubbed, its times are finite
// and not negative, and its edges and lifetimes name rows that exist.
namespace lamina {

// "FILE#3" is the third result of FILE alone, and "-" is standard input.
std::vector<Profile> read_results(const std::filesystem::path& path);

// Errors start with `name`. Gzipped bytes that unpack to more than `max_bytes` are refused.
std::vector<Profile> parse_results(std::string_view bytes, std::string_view name,
                                   size_t max_bytes = size_t{256} << 20);

}  // namespace lamina
