#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lamina {

// The lines of a UTF-8 file, trimmed, without the blank ones.
std::vector<std::string> read_lines(const std::filesystem::path& path);

// One label a line, in UTF-8. Blank lines and WordNet ids, as in "n01440764 tench", are dropped.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace lamina
