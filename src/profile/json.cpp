#include "profile/json.h"

#include "profile/text.h"

namespace lamina::json {
namespace {

void drop_nulls(Json& json) {
  if (!json.is_structured()) return;
  for (auto item = json.begin(); item != json.end();) {
    drop_nulls(*item);
    item = item->is_null() ? json.erase(item) : std::next(item);
  }
}

// A spreadsheet would run text that starts like a formula, quoted or not.
std::string csv_text(std::string_view raw) {
  const std::string text = printable(raw);
  const size_t first = text.find_first_not_of(' ');
  std::string cell =
      first != std::string::npos && first == text.find_first_of("=+-@") ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string csv_cell(const Json& value) {
  if (value.is_string()) return csv_text(value.get<std::string>());
  if (value.is_structured())
    return csv_text(value.dump(-1, ' ', false, Json::error_handler_t::replace));
  return value.is_null() ? "" : value.dump();
}

}  // namespace

Json merged(Json first, const Json& second) {
  first.update(second);
  return first;
}

std::string dump(Json json) {
  drop_nulls(json);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string csv_header(const Json& fields) {
  std::vector<std::string> keys;
  for (const auto& field : fields.items()) keys.push_back(field.key());
  return join(keys, ",") + '\n';
}

std::string csv_line(const Json& fields) {
  std::string line;
  for (const Json& cell : fields) line += csv_cell(cell) + ',';
  line.back() = '\n';
  return line;
}

}  // namespace lamina::json
