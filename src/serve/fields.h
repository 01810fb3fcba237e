#pragma once

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "http/message.h"

namespace lamina::serve {

using Json = nlohmann::json;

// Throws a Refusal with 400 unless the text is a JSON object of modest depth.
Json parse_object(std::string_view text);

std::string dump(const Json& json);
http::Response json_response(const Json& json, int status = 200);

// Each throws, saying what it expected, unless the value is of the target's kind.
void convert(Json& value, Json& target);
void convert(Json& value, bool& target);
void convert(Json& value, int64_t& target);
void convert(Json& value, double& target);
void convert(Json& value, float& target);
void convert(Json& value, std::string& target);

// One value stands for a list of one.
template <class T>
void convert(Json& value, std::vector<T>& target) {
  target.clear();
  if (!value.is_array()) return convert(value, target.emplace_back());
  for (Json& item : value) convert(item, target.emplace_back());
}

template <class T>
void convert(Json& value, std::optional<T>& target) {
  convert(value, target.emplace());
}

// A request's parameters, by paths such as "parameters.output.best". Each is taken once, so that
// `finish` can refuse those that nobody understood. A null is as good as none.
class Fields {
 public:
  // `prefix` starts the names in messages.
  explicit Fields(Json object, std::string prefix = "");
  static Fields of_query(const http::Request& request);

  // Leaves the target as it is, and returns false, if the field is absent.
  template <class T>
  bool take(std::string_view path, T& target) {
    Json value = remove(path);
    if (value.is_null()) return false;
    with_context(name(path), [&] { convert(value, target); });
    return true;
  }

  template <class T>
  T take_or(std::string_view path, T fallback) {
    take(path, fallback);
    return fallback;
  }

  template <class T>
  T need(std::string_view path) {
    T value{};
    if (!take(path, value)) throw http::Refusal(400, name(path) + " is missing");
    return value;
  }

  // For a whole number from `least` to `most`.
  void take(std::string_view path, std::optional<int64_t>& target, int64_t least,
            int64_t most = INT32_MAX);

  // For a parameter of which only the value that changes nothing is supported.
  void allow_only(std::string_view path, const Json& neutral);

  const Json& rest() const { return object_; }
  std::string name(std::string_view path) const { return prefix_ + std::string(path); }
  void finish() const;

 private:
  Json remove(std::string_view path);

  Json object_;
  std::string prefix_;
};

}  // namespace lamina::serve
