#include "http/message.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"

namespace lamina::http {
namespace {

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// Returns what comes before the first `separator`, and leaves what follows it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

std::string percent_decode(std::string_view text, char plus) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i] == '+' ? plus : text[i];
      continue;
    }
    const std::string_view digits = text.substr(i + 1, 2);
    uint8_t byte = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
    if (end - digits.data() != 2 || byte == 0) {
      fail("the address holds '%{}', expected %01 to %FF", digits);
    }
    decoded += static_cast<char>(byte);
    i += 2;
  }
  return decoded;
}

}  // namespace

std::optional<std::string_view> find_header(const Fields& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (std::ranges::equal(key, name, {}, lower, lower)) return value;
  }
  return std::nullopt;
}

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  for (const auto& [key, value] : query) {
    if (key == name) return value;
  }
  return std::nullopt;
}

void parse_target(std::string_view target, Request& request) {
  if (!target.starts_with('/'))
    fail("the address is '{}', expected one that starts with /", target);
  for (std::string_view path = take_until(target, '?'); !path.empty();) {
    const std::string_view segment = take_until(path, '/');
    if (!segment.empty()) request.path.push_back(percent_decode(segment, '+'));
  }
  while (!target.empty()) {
    std::string_view value = take_until(target, '&');
    const std::string_view name = take_until(value, '=');
    if (name.empty()) continue;
    request.query.emplace_back(percent_decode(name, ' '), percent_decode(value, ' '));
  }
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool plain = (lower(c) >= 'a' && lower(c) <= 'z') || (c >= '0' && c <= '9') ||
                       std::string_view("-._~").find(c) != std::string_view::npos;
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return encoded;
}

Authority parse_authority(std::string_view text) {
  Authority authority;
  if (text.starts_with('[')) {
    authority.host = take_until(text, ']').substr(1);
    take_until(text, ':');
  } else {
    authority.host = take_until(text, ':');
  }
  std::ranges::transform(authority.host, authority.host.begin(), lower);
  authority.port = text;
  return authority;
}

}  // namespace lamina::http
