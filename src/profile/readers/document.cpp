#include "profile/readers/document.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/error.h"
#include "profile/readers/log.h"

namespace lamina::readers {
namespace {

// The ordered kind would take quadratic time over an object with many keys.
using Json = nlohmann::json;

// Memory goes by the values, so a larger document may have only as many as a record of its size.
constexpr size_t kValuesOfAnySize = 2'000'000;
constexpr size_t kLeastBytesOfValue = 12;

const Json& json_of(const std::shared_ptr<const void>& value) {
  static const Json absent;
  return value ? *static_cast<const Json*>(value.get()) : absent;
}

}  // namespace

void fail_as_json(const std::exception& error) {
  const std::string_view message = error.what();
  fail("the JSON is damaged or cut off: {}", message.substr(message.find(' ') + 1, 200));
}

Node::Node(std::shared_ptr<const void> value, std::string path)
    : value_(std::move(value)), path_(std::move(path)) {}

Node Node::parse(std::string_view text) {
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  const size_t most = std::max(kValuesOfAnySize, text.size() / kLeastBytesOfValue);
  if (std::cmp_greater(std::count_if(text.begin(), text.end(), starts_value), most)) {
    fail("expected at most {} values in JSON of this size", most);
  }
  const auto document = std::make_shared<Json>();
  try {
    std::istringstream stream{std::string(text)};
    stream >> *document;
  } catch (const Json::exception& error) {
    fail_as_json(error);
  }
  return {document, ""};
}

Node::operator bool() const { return !json_of(value_).is_null(); }
bool Node::is_list() const { return json_of(value_).is_array(); }

Node Node::operator[](std::string_view key) const {
  const Json& json = json_of(value_);
  const auto found = json.find(std::string(key));
  return {{value_, found == json.end() ? nullptr : &*found},
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

Node Node::first() const {
  if (!is_list()) return *this;
  const Json& json = json_of(value_);
  return {{value_, json.empty() ? nullptr : &json.front()}, path_ + "[0]"};
}

std::vector<Node> Node::items() const {
  if (*this && !is_list()) expected("a list");
  std::vector<Node> nodes;
  for (const Json& item : json_of(value_)) {
    nodes.push_back({{value_, &item}, fmt::format("{}[{}]", path_, nodes.size())});
  }
  return nodes;
}

std::vector<std::string> Node::keys() const {
  const Json& json = json_of(value_);
  if (*this && !json.is_object()) expected("an object");
  std::vector<std::string> names;
  for (const auto& item : json.items()) names.push_back(item.key());
  return names;
}

const Node& Node::required() const {
  if (!*this) fail("'{}' is missing", path_);
  return *this;
}

std::string Node::text() const {
  if (!*this) return "";
  if (!json_of(value_).is_string()) expected("text");
  return json_of(value_).get<std::string>();
}

std::optional<double> Node::real() const {
  if (!*this) return std::nullopt;
  const Json& json = json_of(value_);
  if (json.is_number() && is_figure(json.get<double>())) return json.get<double>();
  if (const auto value = json.is_string() ? parse_figure(text()) : std::nullopt) return value;
  expected("a number from 0 to 1e18");
}

std::optional<int64_t> Node::whole() const {
  const std::optional<double> value = real();
  if (!value) return std::nullopt;
  const Json& json = json_of(value_);
  return json.is_number_integer() ? json.get<int64_t>() : std::llround(*value);
}

int64_t Node::dimension() const { return json_of(value_) == -1 ? -1 : *required().whole(); }

std::optional<bool> Node::flag() const {
  if (!*this) return std::nullopt;
  if (!json_of(value_).is_boolean()) expected("true or false");
  return json_of(value_).get<bool>();
}

void Node::expected(std::string_view what) const {
  const Json& json = json_of(value_);
  fail("'{}': expected {}, got {}", path_, what,
       json.is_array()    ? "a list"
       : json.is_object() ? "an object"
                          : json.dump().substr(0, 60));
}

}  // namespace lamina::readers
