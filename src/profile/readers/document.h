#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::readers {

// A place in a JSON document, which may be absent. Asking for a value of the wrong kind throws, and
// names the place.
class Node {
 public:
  // Ignores whatever follows the document.
  static Node parse(std::string_view text);

  explicit operator bool() const;  // neither absent nor null
  bool is_list() const;

  Node operator[](std::string_view key) const;  // absent unless this is an object with that key
  Node first() const;                           // of a list; otherwise this
  std::vector<Node> items() const;
  std::vector<std::string> keys() const;
  const Node& required() const;

  std::string text() const;
  std::optional<double> real() const;  // not negative; some tools write it as a string
  std::optional<int64_t> whole() const;
  int64_t dimension() const;  // -1 if it is free
  std::optional<bool> flag() const;

  [[noreturn]] void expected(std::string_view what) const;

 private:
  Node(std::shared_ptr<const void> value, std::string path);

  std::shared_ptr<const void> value_;  // untyped, to keep the JSON library out of this header
  std::string path_;
};

// The JSON library's message, without its own code and with the text it quotes cut short.
[[noreturn]] void fail_as_json(const std::exception& error);

}  // namespace lamina::readers
