#pragma once

#include <nlohmann/json.hpp>
#include <optional>

// What the writers of JSON and CSV share. Each lists its fields once, with null for absent: JSON
// drops the nulls, and CSV leaves them empty.
namespace lamina::json {

using Json = nlohmann::ordered_json;

template <class T>
Json given(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Container>
Json given(const Container& items) {
  return items.empty() ? Json() : Json(items);
}

template <class Items, class Convert>
Json list(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json merged(Json first, const Json& second);
std::string dump(Json json);

// The keys and the values of an object.
std::string csv_header(const Json& fields);
std::string csv_line(const Json& fields);

}  // namespace lamina::json
