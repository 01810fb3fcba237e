#include "profile/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cmath>
#include <cwchar>
#include <vector>

namespace lamina {
namespace {

struct Character {
  std::string_view bytes;
  int width;  // negative if it must not reach a terminal
};

bool changes_direction(wchar_t code) {
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x202a && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::vector<Character> characters(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::vector<Character> result;
  result.reserve(text.size());
  const locale_t previous = uselocale(utf8);
  while (!text.empty()) {
    wchar_t code = 0;
    std::mbstate_t state{};
    const size_t size = std::mbrtowc(&code, text.data(), text.size(), &state);
    const bool valid = size >= 1 && size <= text.size();
    result.push_back(
        {text.substr(0, valid ? size : 1), valid && !changes_direction(code) ? wcwidth(code) : -1});
    text.remove_prefix(result.back().bytes.size());
  }
  uselocale(previous);
  return result;
}

// The bytes of as many characters as fit in `width`.
template <class Iterator>
size_t bytes_within(Iterator first, const Iterator& last, int width) {
  size_t bytes = 0;
  for (; first != last && first->width <= width; ++first) {
    width -= first->width;
    bytes += first->bytes.size();
  }
  return bytes;
}

// PyTorch names a node "/features/features.1/conv/conv.0/Conv", which says no more than
// "features.1/conv.0/Conv".
std::string without_repeated_scopes(std::string_view name) {
  std::string result;
  for (size_t slash = 0; (slash = name.find('/')) != std::string_view::npos;) {
    const std::string scope(name.substr(0, slash));
    name.remove_prefix(slash + 1);
    if (!scope.empty() && !name.starts_with(scope + '.')) result += scope + '/';
  }
  return result += name;
}

// The last part of such a name repeats the layer's type.
std::string without_operator(std::string name) {
  const size_t slash = name.rfind('/');
  if (slash != std::string::npos) name.erase(slash, name.find_first_of("_ ", slash) - slash);
  return name;
}

// Cuts long words, from the left, since it is the numbers between them that tell layers apart.
std::string with_short_words(std::string_view name, int excess) {
  constexpr int kShortest = 4;  // three letters and the ellipsis
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string result;
  while (!name.empty()) {
    const auto size =
        static_cast<int>(std::find_if_not(name.begin(), name.end(), is_letter) - name.begin());
    const int cut = size > kShortest + 1 ? std::min(excess, size - kShortest) : 0;
    const std::string_view piece = name.substr(0, std::max(size, 1));
    result += cut > 0 ? fmt::format("{}…", piece.substr(0, size - cut - 1)) : std::string(piece);
    excess -= cut;
    name.remove_prefix(piece.size());
  }
  return result;
}

std::string with_ellipsis(std::string_view text, int width, int tail_width) {
  const std::vector<Character> all = characters(text);
  const size_t head = bytes_within(all.begin(), all.end(), width - 1 - tail_width);
  const size_t tail = bytes_within(all.rbegin(), all.rend(), tail_width);
  return fmt::format("{}…{}", text.substr(0, head), text.substr(text.size() - tail));
}

std::string with_prefix(int64_t count, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  auto value = static_cast<double>(count);
  size_t prefix = 0;
  while (value >= 999.5) {
    value /= 1000;
    ++prefix;
  }
  if (prefix == 0) return fmt::format("{}{}{}", count, unit.empty() ? "" : " ", unit);
  return fmt::format("{} {}{}", format_figure(value), kPrefixes.at(prefix), unit);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const Character& character : characters(text)) {
    if (character.width >= 0) {
      result += character.bytes;
      continue;
    }
    for (const unsigned char byte : character.bytes) result += fmt::format("\\x{:02x}", byte);
  }
  return result;
}

int display_width(std::string_view text) {
  int width = 0;
  for (const Character& character : characters(text)) width += character.width;
  return width;
}

std::string shorten(std::string_view text, int width, Keep keep) {
  if (display_width(text) <= width) return std::string(text);
  if (keep == Keep::start) return with_ellipsis(text, width, 0);
  std::string name = without_repeated_scopes(text);
  if (text.starts_with('/') && display_width(name) > width) name = without_operator(name);
  name = with_short_words(name, std::max(display_width(name) - width, 0));
  return display_width(name) <= width ? name : with_ellipsis(name, width, (width - 1) / 2);
}

std::vector<std::string> wrap(std::string_view text, int width) {
  std::vector<std::string> lines;
  int used = 0;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(' ', start), text.size());
    const std::string word = shorten(text.substr(start, end - start), std::max(width, 8));
    const int word_width = display_width(word);
    if (lines.empty() || used + 1 + word_width > width) {
      lines.push_back(word);
      used = word_width;
    } else {
      lines.back() += ' ' + word;
      used += 1 + word_width;
    }
    start = end + 1;
  }
  return lines;
}

std::string format_count(int64_t count) { return with_prefix(count, ""); }
std::string format_flops(int64_t flops) { return with_prefix(flops, "FLOP"); }
std::string format_bytes(int64_t bytes) { return with_prefix(bytes, "B"); }

std::string format_time(double ms) {
  if (ms >= 9999.5) return format_figure(ms / 1000) + " s";
  return ms >= 0.9995 ? format_figure(ms) + " ms" : format_figure(ms * 1000) + " µs";
}

std::string format_figure(double value) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f}", value, size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

std::string plural(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (!result.empty() && !part.empty()) result += separator;
    result += part;
  }
  return result;
}

std::string format_shapes(const std::vector<Shape>& shapes) {
  std::vector<std::string> parts;
  parts.reserve(shapes.size());
  for (const Shape& shape : shapes) parts.push_back(to_string(shape));
  return join(parts);
}

std::string format_tensors(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> parts;
  parts.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) {
    parts.push_back(fmt::format("{} {}", tensor.name, to_string(tensor.shape)));
  }
  return join(parts);
}

}  // namespace lamina
