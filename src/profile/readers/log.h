#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "core/trim.h"

namespace lamina::readers {

struct Line {
  size_t number = 0;
  std::string_view raw;
  std::string text;  // without a logger's prefix, trimmed, and with one space between words

  // The rest of `text`, if it starts with `prefix`.
  std::optional<std::string_view> after(std::string_view prefix) const;

  // These throw, naming the line, unless `word` is a number that is not negative.
  double real(std::string_view word) const;
  int64_t whole(std::string_view word) const;

  // The number that follows `label`, if that is in the line.
  std::optional<double> real_after(std::string_view label) const;

  [[noreturn]] void expected(std::string_view what) const;
};

// Text as people paste it. Blank lines are left out.
struct Log {
  explicit Log(std::string_view bytes);

  // The rest of the first line that starts with `prefix`, or nothing.
  std::string value(std::string_view prefix) const;
  const Line* find(std::string_view part) const;

  std::vector<Line> lines;
};

using Words = std::vector<std::string_view>;

Words split(std::string_view text, std::string_view separator = " ");

// Words `first` up to `last` with what stands between them. All must be of one line.
std::string span_of(const Words& words, size_t first, size_t last);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// These say whether the affix was there.
bool remove_prefix(std::string_view& text, std::string_view prefix);
bool remove_suffix(std::string_view& text, std::string_view suffix);

// Figures are not negative, and small enough to be counted in 64 bits.
bool is_figure(double value);
std::optional<double> parse_figure(std::string_view word);

}  // namespace lamina::readers
