#pragma once

#include <filesystem>
#include <string_view>

namespace lamina {

// Writes the file whole or not at all. An existing one keeps its permissions and its symbolic
// links.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

// Throws if replace_file is sure to fail, so that a caller can refuse before long work.
void check_replaceable(const std::filesystem::path& path);

}  // namespace lamina
