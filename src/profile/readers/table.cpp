#include "profile/readers/table.h"

#include <algorithm>

namespace lamina::readers {

Header::Header(const Line& line) {
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    separator_ = separator;
    if (cells(line).size() > 3) break;
  }
  for (const std::string_view title : cells(line)) titles_.push_back(lower_case(title));
}

bool Header::is_in(const Line& line, std::string_view title, std::string_view other_title) {
  const std::string text = lower_case(line.text);
  return contains(text, title) && contains(text, other_title);
}

// Quotes are not split. Nor, between spaces, are a shape in brackets and a title with its unit.
Words Header::cells(const Line& line) const {
  const bool by_spaces = separator_ == ' ';
  const std::string_view text = by_spaces ? line.text : trim(line.raw, " \t");
  Words cells;
  bool is_quoted = false;
  int depth = 0;
  for (size_t start = 0, at = 0; at <= text.size(); ++at) {
    if (at < text.size()) {
      const char c = text[at];
      if (c == '"' && (is_quoted || at == start)) is_quoted = !is_quoted;
      depth += c == '[' ? 1 : c == ']' ? -1 : 0;
      const bool is_bound = by_spaces && (depth > 0 || text.substr(at).starts_with(" ("));
      if (c != separator_ || is_quoted || is_bound) continue;
    }
    cells.push_back(trim(text.substr(start, at - start), " \t\""));
    start = at + 1;
  }
  while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
  return cells;
}

std::string_view Header::cell(const Words& cells, std::string_view title) const {
  const auto place = std::find(titles_.begin(), titles_.end(), title) - titles_.begin();
  return place < std::min(std::ssize(cells), std::ssize(titles_)) ? cells[place] : "";
}

}  // namespace lamina::readers
