#include "serve/fields.h"

#include <cfloat>
#include <charconv>
#include <cmath>

#include "core/text.h"
#include "profile/text.h"
#include "serve/limits.h"

namespace lamina::serve {
namespace {

bool is_deeper(const Json& value, int levels) {
  if (!value.is_structured()) return false;
  return levels == 0 || std::any_of(value.begin(), value.end(),
                                    [&](const Json& item) { return is_deeper(item, levels - 1); });
}

[[noreturn]] void unexpected(const Json& value, std::string_view expected) {
  fail("expected {}, got {:.80}", expected,
       value.is_structured() ? std::string("an ") + value.type_name() : dump(value));
}

Json query_value(const std::string& text) {
  const std::string lower = lower_case(text);
  if (lower == "true" || lower == "false") return lower == "true";
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_number =
      error == std::errc{} && end == text.data() + text.size() && std::isfinite(number);
  return is_number ? Json(number) : Json(text);
}

void list_leaves(const Json& object, const std::string& prefix, std::vector<std::string>& names) {
  constexpr size_t kMaxNames = 10;
  for (const auto& [key, value] : object.items()) {
    if (names.size() == kMaxNames) return;
    const std::string name = fmt::format("{}{:.80}", prefix, key);
    if (value.is_object()) {
      list_leaves(value, name + '.', names);
    } else if (!value.is_null()) {
      names.push_back(name);
    }
  }
}

}  // namespace

Json parse_object(std::string_view text) {
  Json json;
  try {
    json = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw http::Refusal(
        400, fmt::format("the body is not JSON:{:.200}", cause.substr(cause.find(']') + 1)));
  }
  if (!json.is_object()) throw http::Refusal(400, "the body is not a JSON object");
  if (is_deeper(json, kMaxJsonDepth)) {
    throw http::Refusal(400, fmt::format("the JSON is nested more than {} deep", kMaxJsonDepth));
  }
  return json;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

http::Response json_response(const Json& json, int status) {
  return {status, "application/json", dump(json) + '\n'};
}

void convert(Json& value, Json& target) { target = std::move(value); }

void convert(Json& value, bool& target) {
  if (!value.is_boolean()) unexpected(value, "true or false");
  target = value.get<bool>();
}

void convert(Json& value, int64_t& target) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  const bool fits = value.is_number_unsigned()
                        ? value.get<uint64_t>() <= INT64_MAX
                        : value.is_number_integer() ||
                              (number == std::floor(number) && std::abs(number) < 0x1p63);
  if (!fits) unexpected(value, "a whole number");
  target = value.get<int64_t>();
}

void convert(Json& value, double& target) {
  if (!value.is_number()) unexpected(value, "a number");
  target = value.get<double>();
}

void convert(Json& value, float& target) {
  if (!value.is_number() || std::abs(value.get<double>()) > FLT_MAX) unexpected(value, "a number");
  target = value.get<float>();
}

void convert(Json& value, std::string& target) {
  if (!value.is_string()) unexpected(value, "a string");
  target = std::move(value.get_ref<std::string&>());
}

Fields::Fields(Json object, std::string prefix)
    : object_(std::move(object)), prefix_(std::move(prefix)) {
  if (!object_.is_object())
    with_context(prefix_.substr(0, prefix_.size() - 1), [&] { unexpected(object_, "an object"); });
}

Fields Fields::of_query(const http::Request& request) {
  Json object = Json::object();
  for (const auto& [key, text] : request.query) {
    const bool is_name = key == "service" || key == "extract_layer";
    object[key] = is_name ? Json(text) : query_value(text);
  }
  return Fields(std::move(object));
}

// A query's keys hold their dots.
Json Fields::remove(std::string_view path) {
  Json* parent = &object_;
  while (parent->is_object()) {
    if (const auto found = parent->find(path); found != parent->end()) return std::move(*found);
    const size_t dot = path.find('.');
    const auto inner = parent->find(path.substr(0, dot));
    if (dot == path.npos || inner == parent->end()) break;
    parent = &*inner;
    path.remove_prefix(dot + 1);
  }
  return {};
}

void Fields::take(std::string_view path, std::optional<int64_t>& target, int64_t least,
                  int64_t most) {
  if (take(path, target) && (target < least || target > most)) {
    fail("{}: expected {} to {}, got {}", name(path), least, most, target.value_or(0));
  }
}

void Fields::allow_only(std::string_view path, const Json& neutral) {
  if (take_or(path, neutral) != neutral)
    fail("{} is supported only as {}", name(path), dump(neutral));
}

void Fields::finish() const {
  std::vector<std::string> names;
  list_leaves(object_, prefix_, names);
  if (!names.empty()) fail("{} {} not supported", join(names), names.size() > 1 ? "are" : "is");
}

}  // namespace lamina::serve
