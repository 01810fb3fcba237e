#include "image/labels.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/limits.h"
#include "core/mapped_file.h"
#include "core/trim.h"

namespace lamina {
namespace {

constexpr std::string_view kBlanks = " \t";

std::string_view without_wordnet_id(std::string_view label) {
  constexpr size_t kLength = 9;
  const bool has_id = label.starts_with('n') &&
                      label.find_first_not_of("0123456789", 1) == kLength &&
                      label.find_first_of(" \t") == kLength;
  return has_id ? trim(label.substr(kLength), kBlanks) : label;
}

bool is_utf8_text(std::string_view bytes) {
  if (bytes.find('\0') != bytes.npos) return false;
  try {
    nlohmann::json(bytes).dump();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
  return true;
}

}  // namespace

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  const auto file = MappedFile::open(path);
  std::string_view rest =
      with_context(path.string(), [&] { return at_most(kMaxListBytes, file->bytes()); });
  if (!is_utf8_text(rest)) fail("{} is not UTF-8 text; save it as UTF-8", path.string());
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  std::vector<std::string> lines;
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trim(rest.substr(0, end), kBlanks);
    if (!line.empty()) lines.emplace_back(line);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return lines;
}

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  std::vector<std::string> labels = read_lines(path);
  for (std::string& label : labels) label = std::string(without_wordnet_id(label));
  if (labels.empty()) fail("{} has no labels", path.string());
  return labels;
}

}  // namespace lamina
