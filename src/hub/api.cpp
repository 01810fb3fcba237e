#include "hub/api.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/overloaded.h"
#include "profile/read.h"
#include "profile/text.h"

namespace lamina::hub {
namespace {

constexpr int64_t kPageRows = 50;
constexpr int64_t kMostRows = 1000;
constexpr size_t kMostWords = 10;
constexpr size_t kMostCompared = 26;
constexpr size_t kMostUnpackedBytes = 64 << 20;

Json objects(const Rows& rows) {
  Json list = Json::array();
  for (const Values& row : rows.values) {
    Json& object = list.emplace_back(Json::object());
    for (size_t i = 0; i < row.size(); ++i) {
      std::visit(Overloaded{[](std::monostate) {},
                            [&](const auto& value) { object[rows.columns[i]] = value; }},
                 row[i]);
    }
  }
  return list;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

int64_t whole_number(const std::string& name, const std::string& text, int64_t most) {
  int64_t number = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 1 || number > most) {
    fail("{} is '{}', expected a whole number from 1 to {}", name, text, most);
  }
  return number;
}

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

struct Question {
  Filter filter;
  std::optional<std::string> after;
  int64_t limit = 0;
};

// A form sends its empty fields too. A misspelt filter must not give an unfiltered answer.
Question read_question(const http::Request& request, int64_t default_limit) {
  Question question{.limit = default_limit};
  Filter& filter = question.filter;
  for (const auto& [name, raw] : request.query) {
    const std::string text = printable(raw);
    if (text.empty()) continue;
    if (is_among(name, {"model", "engine", "version", "machine", "device", "precision"})) {
      filter.equal[name] = text;
    } else if (is_among(name, {"batch", "threads"})) {
      filter.equal[name] = whole_number(name, text, INT32_MAX);
    } else if (name == "setup") {
      filter.equal["id"] = text;
    } else if (name == "search") {
      filter.words = split(text, ' ');
    } else if (name == "after") {
      question.after = text;
    } else if (name == "limit") {
      question.limit = whole_number(name, text, kMostRows);
    } else {
      fail(
          "there is no parameter '{}': expected model, engine, version, machine, device, "
          "precision, batch, threads, setup, search, after or limit",
          name);
    }
  }
  if (filter.words.size() > kMostWords) fail("search has over {} words", kMostWords);
  return question;
}

[[noreturn]] void not_found(std::string_view kind, std::string_view id) {
  throw http::Refusal(404, fmt::format("there is no {} '{}'", kind, id));
}

Json find_setup(Store& store, const std::string& id) {
  const Json found = objects(store.setups({{{"id", printable(id)}}}, Store::Order::newest, 1));
  if (found.empty()) not_found("set-up", id);
  return found[0];
}

}  // namespace

Json list_results(Store& store, const http::Request& request) {
  const auto [filter, after, limit] = read_question(request, kPageRows);
  Json results = objects(store.results(filter, after, limit + 1));
  if (after && results.empty() && store.result(*after).values.empty()) not_found("result", *after);
  Json list{{"total", store.count(filter)}};
  if (std::ssize(results) > limit) {
    results.erase(limit);
    list["next"] = results.back()["id"];
  }
  list["results"] = std::move(results);
  return list;
}

Json list_choices(Store& store) {
  Json choices;
  for (const char* column : {"model", "engine", "machine", "device", "precision", "batch"}) {
    Json& values = choices[column] = Json::array();
    for (Json& row : objects(store.choices(column, kMostRows))) values.push_back(row[column]);
  }
  return choices;
}

Json rank_setups(Store& store, const http::Request& request) {
  const auto [filter, after, limit] = read_question(request, kMostRows);
  if (after) fail("a ranking has no pages, so it takes no after");
  if (!filter.equal.contains("model")) fail("a ranking needs model=NAME");
  return {{"setups", objects(store.setups(filter, Store::Order::fastest, limit))}};
}

Json history(Store& store, const std::string& setup_id) {
  const Json setup = find_setup(store, setup_id);
  const Filter series{{{"series", setup["series"].get<std::string>()}}};
  return {{"setup", setup},
          {"setups", objects(store.setups(series, Store::Order::newest, kMostRows))},
          {"total", store.count(series)},
          {"results", objects(store.results(series, std::nullopt, kMostRows))}};
}

StoredResult find_result(Store& store, const std::string& id) {
  Json found = objects(store.result(printable(id)));
  if (found.empty()) not_found("result", id);
  Json& result = found[0];
  std::string record = std::move(result["record"].get_ref<std::string&>());
  result.erase("record");
  const Json summary{{"result", result}, {"setup", find_setup(store, result["setup"])}};
  return {parse_results(record, id).front(), std::move(record), summary.dump()};
}

std::vector<StoredResult> results_to_compare(Store& store, const http::Request& request) {
  const std::vector<std::string> ids = split(request.parameter("results").value_or(""), ',');
  if (ids.size() < 2 || ids.size() > kMostCompared) {
    fail("expected results=ID,ID with 2 to {} of them, got {}", kMostCompared, ids.size());
  }
  std::vector<StoredResult> results;
  results.reserve(ids.size());
  for (const std::string& id : ids) results.push_back(find_result(store, id));
  return results;
}

Json add_results(Store& store, const http::Request& request) {
  for (const auto& [name, value] : request.query) {
    if (!is_among(name, {"name", "model", "license"})) {
      fail("there is no parameter '{}': expected name, model or license", name);
    }
  }
  const Labels labels{std::string(request.parameter("model").value_or("")),
                      std::string(request.parameter("license").value_or(""))};
  const std::string_view name = request.parameter("name").value_or("upload");
  std::vector<Entry> entries;
  for (Profile& profile : parse_results(request.body, name, kMostUnpackedBytes)) {
    apply(labels, profile);
    entries.push_back(make_entry(std::move(profile)));
  }
  const std::vector<bool> created = store.add(entries);
  Json results = Json::array();
  for (size_t i = 0; i < entries.size(); ++i) {
    results.push_back({{"id", entries[i].id}, {"created", static_cast<bool>(created[i])}});
  }
  return {{"results", results}};
}

void remove_result(Store& store, const std::string& id) {
  if (!store.remove(printable(id))) not_found("result", id);
}

}  // namespace lamina::hub
