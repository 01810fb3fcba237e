#include "profile/readers/log.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.h"

namespace lamina::readers {
namespace {

constexpr size_t kMaxLines = 500'000;
constexpr size_t kMaxLineBytes = 65'536;  // no row is longer, so a longer line is passed over
constexpr size_t kQuoted = 120;
constexpr size_t kNowhere = std::string_view::npos;

size_t colour_code_end(std::string_view text) {
  const size_t last =
      text.starts_with("\x1b[") ? text.find_first_not_of("0123456789;", 2) : kNowhere;
  return last != kNowhere && text[last] == 'm' ? last + 1 : 0;
}

// A browser's text has no-break spaces for its padding, and a terminal's has codes for colours.
std::string with_single_spaces(std::string_view raw) {
  std::string text;
  while (!raw.empty()) {
    if (remove_prefix(raw, " ") || remove_prefix(raw, "\t") || remove_prefix(raw, "\xc2\xa0")) {
      if (!text.empty() && text.back() != ' ') text += ' ';
    } else if (const size_t end = colour_code_end(raw); end > 0) {
      raw.remove_prefix(end);
    } else {
      text += raw.front();
      raw.remove_prefix(1);
    }
  }
  return text;
}

std::string_view without_logger(std::string_view text) {
  for (const std::string_view source : {".cpp:", ".hpp:", ".cc:", ".h:", ".cu:"}) {  // glog
    const size_t file = text.find(source);
    if (file == kNowhere) continue;
    const size_t end = text.find_first_not_of("0123456789", file + source.size());
    if (end != kNowhere && text[end] == ']') return text.substr(end + 1);
  }
  if (remove_prefix(text, "[I] ")) return text;                                // trtexec
  if (remove_prefix(text, "INFO - ")) return text.substr(text.find('-') + 1);  // DeepDetect
  for (const std::string_view level : {"INFO:", "[ INFO ]", "[info]", "] [I]", " tflite :"}) {
    if (const size_t at = text.find(level); at != kNowhere) return text.substr(at + level.size());
  }
  return text;
}

}  // namespace

std::optional<std::string_view> Line::after(std::string_view prefix) const {
  std::string_view rest = text;
  return remove_prefix(rest, prefix) ? std::optional(trim(rest)) : std::nullopt;
}

double Line::real(std::string_view word) const {
  const std::optional<double> value = parse_figure(word);
  if (!value) {
    fail("line {}: expected a number that is not negative{}, got '{}'", number,
         contains(word, ",") ? ", with a decimal point and no comma" : "", word.substr(0, kQuoted));
  }
  return *value;
}

int64_t Line::whole(std::string_view word) const { return std::llround(real(word)); }

std::optional<double> Line::real_after(std::string_view label) const {
  const size_t at = text.find(label);
  if (at == kNowhere) return std::nullopt;
  const std::string_view rest = trim(std::string_view(text).substr(at + label.size()));
  return real(trim(rest.substr(0, rest.find_first_of(" (")), ",[]"));
}

void Line::expected(std::string_view what) const {
  fail("line {}: expected {}, got '{}'", number, what, text.substr(0, kQuoted));
}

Log::Log(std::string_view bytes) {
  for (size_t number = 1; !bytes.empty(); ++number) {
    if (number > kMaxLines) fail("expected a log of at most {} lines", kMaxLines);
    const std::string_view raw = bytes.substr(0, bytes.find_first_of("\r\n"));
    bytes.remove_prefix(raw.size());
    if (!remove_prefix(bytes, "\r\n") && !bytes.empty()) bytes.remove_prefix(1);
    if (raw.size() > kMaxLineBytes) continue;
    std::string text(trim(without_logger(with_single_spaces(raw))));
    if (!text.empty()) lines.push_back({number, raw, std::move(text)});
  }
}

std::string Log::value(std::string_view prefix) const {
  for (const Line& line : lines) {
    if (const auto rest = line.after(prefix)) return std::string(*rest);
  }
  return "";
}

const Line* Log::find(std::string_view part) const {
  const auto line = std::find_if(lines.begin(), lines.end(),
                                 [&](const Line& each) { return contains(each.text, part); });
  return line == lines.end() ? nullptr : &*line;
}

Words split(std::string_view text, std::string_view separator) {
  Words parts;
  for (size_t end = 0; (end = text.find(separator)) != kNowhere;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(text);
  return parts;
}

std::string span_of(const Words& words, size_t first, size_t last) {
  return first < last ? std::string(words[first].begin(), words[last - 1].end()) : "";
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

bool is_figure(double value) { return value >= 0 && value <= 1e18; }

std::optional<double> parse_figure(std::string_view word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  const bool is_whole_word = error == std::errc{} && end == word.data() + word.size();
  return is_whole_word && is_figure(value) ? std::optional(value) : std::nullopt;
}

}  // namespace lamina::readers
