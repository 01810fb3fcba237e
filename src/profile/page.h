#pragma once

#include <string>
#include <variant>
#include <vector>

#include "profile/text.h"

// What a report says, apart from how a terminal or a browser shows it. Any text may go in.
namespace lamina {

enum class Tone : uint8_t { plain, strong, faint, accent, warning };

struct Cell {
  std::string text;
  Tone tone = Tone::plain;
};

struct Column {
  std::string title;
  bool numeric = false;
  int priority = 0;   // a narrow terminal drops the highest first, and never 0
  int min_width = 0;  // 0 for a column that is never shortened
  Keep keep = Keep::start;
  std::vector<Cell> cells;
};

inline Column numbers(std::string title, int priority = 0) {
  return {.title = std::move(title), .numeric = true, .priority = priority};
}
inline Column words(std::string title, int priority = 0, int min_width = 0) {
  return {.title = std::move(title), .priority = priority, .min_width = min_width};
}
inline Column layer_names() { return {.title = "Layer", .min_width = 19, .keep = Keep::ends}; }

// Columns of equal length. One that has only empty cells is not shown.
using Table = std::vector<Column>;

// Columns beyond the last cell get an empty one.
void add_row(Table& table, std::vector<Cell> cells);

// A paragraph for each label. One with no text is not shown.
struct Fact {
  std::string label;
  std::string text;
  Tone tone = Tone::plain;
};
using Facts = std::vector<Fact>;

using Page = std::vector<std::variant<Facts, Table>>;

struct Terminal {
  int width = 100;
  bool colour = false;
};

std::string to_text(const Page& page, const Terminal& terminal);
std::string to_html(const Page& page);
std::string to_markdown(const Page& page);

}  // namespace lamina
