#include "cli/command.h"

#include <fmt/ranges.h>

#include <charconv>

#include "core/error.h"

namespace lamina::cli {
namespace {

template <class T>
std::optional<T> whole_text_as(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  const auto value = whole_text_as<int64_t>(text);
  if (!value || *value < least || *value > most) {
    fail("expected a whole number from {} to {}, got '{}'", least, most, text);
  }
  return *value;
}

double parse_real(std::string_view text) {
  const auto value = whole_text_as<double>(text.substr(text.starts_with('+') ? 1 : 0));
  if (!value) fail("expected a number, got '{}'", text);
  return *value;
}

std::vector<std::string> Option::spellings() const {
  if (is_positional()) return {};
  const size_t comma = names.find(',');
  if (comma == std::string::npos) return {names};
  return {names.substr(0, comma), names.substr(comma + 1)};
}

std::string Option::full_help() const {
  return choices.empty() ? help : fmt::format("{} [{}]", help, fmt::join(choices, ", "));
}

void Command::flag(const std::string& names, bool& target, const std::string& help, bool value) {
  option(names, [&target, value](const std::string&) { target = value; }, "", help).is_flag = true;
}

}  // namespace lamina::cli
