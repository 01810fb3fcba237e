#include "cli/run_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/console.h"
#include "profile/text.h"

namespace lamina::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kValuesShown = 8;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json as_json(const std::vector<RankedClass>& row) {
  Json classes = Json::array();
  for (const auto& [index, score, label] : row) {
    classes.push_back({{"index", index}, {"score", score}});
    if (!label.empty()) classes.back()["label"] = label;
  }
  return classes;
}

Json as_json(const OutputSummary& output, bool is_of_picture) {
  Json json{
      {"name", output.name}, {"dtype", to_string(output.type.dtype)}, {"shape", output.type.shape}};
  if (!output.top.empty()) json["scores"] = output.are_probabilities ? "probabilities" : "raw";
  if (is_of_picture && output.top.size() == 1) {
    json["top"] = as_json(output.top.front());
  } else {
    for (const auto& row : output.top) json["top_by_row"].push_back(as_json(row));
  }
  if (!output.file.empty()) json["file"] = output.file.string();
  if (output.file.empty() && output.top.empty()) json["values"] = output.values;
  return json;
}

std::string as_text(const OutputSummary& output, std::string_view indent) {
  std::string text = fmt::format("{}{}: {} {}", indent, printable(output.name),
                                 to_string(output.type.dtype), to_string(output.type.shape));
  if (!output.top.empty()) {
    text += output.are_probabilities ? ", probabilities" : ", raw scores (not probabilities)";
  }
  if (!output.file.empty()) text += ", saved as " + printable(output.file.string());
  text += '\n';
  for (size_t row = 0; row < output.top.size(); ++row) {
    if (output.top.size() > 1) text += fmt::format("{}  row {}\n", indent, row);
    for (const auto& [index, score, label] : output.top[row]) {
      text += fmt::format("{}  {:9.4f}  class {}{}\n", indent, score, index,
                          label.empty() ? "" : ": " + printable(label));
    }
  }
  if (output.top.empty() && !output.values.empty()) {
    const auto shown = std::span(output.values).first(std::min(kValuesShown, output.values.size()));
    text += fmt::format("{}  {:g}{}\n", indent, fmt::join(shown, " "),
                        shown.size() < output.values.size() ? " ..." : "");
  }
  return text;
}

}  // namespace

void RunReport::set_preprocessing(const std::string& description) {
  preprocessing_ = description;
  warn("preprocessing from " + description);
}

void RunReport::add(const std::filesystem::path& picture,
                    const std::vector<OutputSummary>& outputs) {
  if (as_json_) {
    Json result = Json::object();
    if (!picture.empty()) result["input"] = picture.string();
    for (const auto& output : outputs)
      result["outputs"].push_back(as_json(output, !picture.empty()));
    results_.push_back(dump(result));
  } else {
    std::string text = picture.empty() ? "" : printable(picture.string()) + '\n';
    for (const auto& output : outputs) text += as_text(output, picture.empty() ? "" : "  ");
    print(text);
  }
}

void RunReport::add_failure(const std::filesystem::path& picture, const std::string& error) {
  warn(error);
  if (as_json_) results_.push_back(dump({{"input", picture.string()}, {"error", error}}));
}

void RunReport::finish() const {
  if (!as_json_) return;
  const std::string preprocessing =
      preprocessing_.empty() ? "" : fmt::format("\"preprocessing\": {}, ", dump(preprocessing_));
  print(fmt::format("{{{}\"results\": [\n{}\n]}}\n", preprocessing, fmt::join(results_, ",\n")));
}

}  // namespace lamina::cli
