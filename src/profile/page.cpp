#include "profile/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace lamina {
namespace {

constexpr int kGap = 2;

struct Style {
  std::string_view ansi;
  std::string_view css;
};

Style style_of(Tone tone) {
  constexpr std::array<Style, 5> kStyles{{{"", ""},
                                          {"1", "font-weight:bold"},
                                          {"2", "opacity:.65"},
                                          {"36", "color:#1a8fa8"},
                                          {"33", "color:#b8770a"}}};
  return kStyles.at(static_cast<size_t>(tone));
}

Table for_display(Table table) {
  std::erase_if(table, [](const Column& column) {
    return std::all_of(column.cells.begin(), column.cells.end(),
                       [](const Cell& cell) { return cell.text.empty(); });
  });
  for (Column& column : table) {
    for (Cell& cell : column.cells) cell.text = printable(cell.text);
  }
  return table;
}

Facts for_display(Facts facts) {
  std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
  for (Fact& fact : facts) fact.text = printable(fact.text);
  return facts;
}

// A column with the width that it gets and the width that it would like.
struct Slot {
  const Column* column;
  int width;
  int full_width;
};

Slot slot_for(const Column& column) {
  int full = display_width(column.title);
  for (const Cell& cell : column.cells) full = std::max(full, display_width(cell.text));
  return {&column, column.min_width > 0 ? std::min(full, column.min_width) : full, full};
}

// Takes columns by priority while they fit at their narrowest, then deals out the room left.
std::vector<Slot> lay_out(const Table& table, int width) {
  std::vector<Slot> slots;
  for (const Column& column : table) slots.push_back(slot_for(column));
  std::stable_sort(slots.begin(), slots.end(), [](const Slot& a, const Slot& b) {
    return a.column->priority < b.column->priority;
  });
  int64_t room = int64_t{width} + kGap;
  std::vector<Slot> shown;
  for (const Slot& slot : slots) {
    if (slot.column->priority > 0 && slot.width + kGap > room) break;
    room -= slot.width + kGap;
    shown.push_back(slot);
  }
  for (int64_t before = 0; room > 0 && room != before;) {
    before = room;
    for (Slot& slot : shown) {
      if (room > 0 && slot.width < slot.full_width) ++slot.width, --room;
    }
  }
  std::sort(shown.begin(), shown.end(),
            [](const Slot& a, const Slot& b) { return a.column < b.column; });
  return shown;
}

std::string paint(const std::string& text, Tone tone, const Terminal& terminal) {
  if (!terminal.colour || tone == Tone::plain || text.empty()) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", style_of(tone).ansi, text);
}

template <class CellOf>
std::string text_row(const std::vector<Slot>& slots, const Terminal& terminal, CellOf cell_of) {
  std::string line;
  for (const Slot& slot : slots) {
    const Cell cell = cell_of(slot);
    const std::string text = shorten(cell.text, slot.width, slot.column->keep);
    const std::string padding(slot.width - display_width(text), ' ');
    const std::string painted = paint(text, cell.tone, terminal);
    line += (slot.column->numeric ? padding + painted : painted + padding) + std::string(kGap, ' ');
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line + '\n';
}

std::string as_text(const Table& table, const Terminal& terminal) {
  if (table.empty()) return "";
  const std::vector<Slot> slots = lay_out(table, terminal.width);
  std::string text = text_row(
      slots, terminal, [](const Slot& slot) { return Cell{slot.column->title, Tone::strong}; });
  std::string rule;
  for (const Slot& slot : slots) {
    for (int i = rule.empty() ? kGap : 0; i < slot.width + kGap; ++i) rule += "─";
  }
  text += paint(rule, Tone::faint, terminal) + '\n';
  for (size_t row = 0; row < table.front().cells.size(); ++row) {
    text += text_row(slots, terminal, [&](const Slot& slot) { return slot.column->cells[row]; });
  }
  return text;
}

std::string as_text(const Facts& facts, const Terminal& terminal) {
  int indent = 0;
  for (const Fact& fact : facts) indent = std::max(indent, display_width(fact.label) + kGap);
  std::string text;
  for (const Fact& fact : facts) {
    std::string margin = paint(fact.label, Tone::faint, terminal) +
                         std::string(indent - display_width(fact.label), ' ');
    for (const std::string& line : wrap(fact.text, terminal.width - indent)) {
      text += margin + paint(line, fact.tone, terminal) + '\n';
      margin.assign(indent, ' ');
    }
  }
  return text;
}

std::string element(std::string_view tag, const Cell& cell, bool numeric = false) {
  std::string html = fmt::format(R"(<{} style="text-align:{};padding:.15em .6em;{}">)", tag,
                                 numeric ? "right" : "left", style_of(cell.tone).css);
  for (const char c : cell.text) {
    // A dollar sign would start a formula in a notebook.
    html += c == '&'   ? "&amp;"
            : c == '<' ? "&lt;"
            : c == '>' ? "&gt;"
            : c == '$' ? "<span>$</span>"
                       : std::string(1, c);
  }
  return fmt::format("{}</{}>", html, tag);
}

std::string html_rows(const Table& table) {
  if (table.empty()) return "";
  std::string html = "<tr>";
  for (const Column& column : table) html += element("th", {column.title}, column.numeric);
  for (size_t row = 0; row < table.front().cells.size(); ++row) {
    html += "</tr>\n<tr>";
    for (const Column& column : table) html += element("td", column.cells[row], column.numeric);
  }
  return html + "</tr>\n";
}

std::string html_rows(const Facts& facts) {
  std::string html;
  for (const Fact& fact : facts) {
    html += fmt::format("<tr>{}{}</tr>\n", element("th", {fact.label, Tone::faint}),
                        element("td", {fact.text, fact.tone}));
  }
  return html;
}

// Nothing in it may start emphasis, a link, a tag, a formula or a mention, or end a cell.
std::string markdown_text(const Cell& cell) {
  constexpr std::string_view kMarks = "\\`*_[]|~$#!";
  std::string text;
  for (const char c : cell.text) {
    if (kMarks.find(c) != std::string_view::npos) text += '\\';
    text += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '@' ? "@&#8203;" : std::string(1, c);
  }
  return cell.tone == Tone::warning && !text.empty() ? "**" + text + "**" : text;
}

std::string as_markdown(const Table& table) {
  if (table.empty()) return "";
  const auto line = [&](auto text_of) {
    std::string text = "|";
    for (const Column& column : table) text += fmt::format(" {} |", text_of(column));
    return text + '\n';
  };
  std::string text = line([](const Column& column) { return markdown_text({column.title}); }) +
                     line([](const Column& column) { return column.numeric ? "--:" : "---"; });
  for (size_t row = 0; row < table.front().cells.size(); ++row) {
    text += line([&](const Column& column) { return markdown_text(column.cells[row]); });
  }
  return text;
}

std::string as_markdown(const Facts& facts) {
  std::string text;
  for (const Fact& fact : facts) {
    text += fmt::format("- **{}:** {}\n", markdown_text({fact.label}), markdown_text({fact.text}));
  }
  return text;
}

// The blocks of a page in one form, with a blank line between them.
template <class Form>
std::string paragraphs(const Page& page, Form form) {
  std::vector<std::string> parts;
  for (const auto& block : page) {
    parts.push_back(
        std::visit([&](const auto& content) { return form(for_display(content)); }, block));
  }
  return join(parts, "\n");
}

}  // namespace

void add_row(Table& table, std::vector<Cell> cells) {
  cells.resize(table.size());
  for (size_t i = 0; i < table.size(); ++i) table[i].cells.push_back(std::move(cells[i]));
}

std::string to_text(const Page& page, const Terminal& terminal) {
  return paragraphs(page, [&](const auto& content) { return as_text(content, terminal); });
}

std::string to_markdown(const Page& page) {
  return paragraphs(page, [](const auto& content) { return as_markdown(content); });
}

std::string to_html(const Page& page) {
  std::string html = R"(<div style="overflow-x:auto;font-variant-numeric:tabular-nums">)";
  for (const auto& block : page) {
    const std::string rows =
        std::visit([](const auto& content) { return html_rows(for_display(content)); }, block);
    if (rows.empty()) continue;
    html += fmt::format("\n<table style=\"margin:0 0 1em;white-space:nowrap\">\n{}</table>", rows);
  }
  return html + "\n</div>\n";
}

}  // namespace lamina
