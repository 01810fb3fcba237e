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

Json as_json(const RankedClass& what, const char* measure = "score") {
  Json json{{"index", what.index}, {measure, what.score}};
  if (!what.label.empty()) json["label"] = what.label;
  return json;
}

Json as_json(const std::vector<RankedClass>& row, const char* measure = "score") {
  Json classes = Json::array();
  for (const RankedClass& what : row) classes.push_back(as_json(what, measure));
  return classes;
}

Json as_json(const Boxes& boxes) {
  Json list = Json::array();
  for (const auto& [what, where] : boxes) {
    list.push_back(as_json(what));
    list.back().update({{"left", where.left},
                        {"top", where.top},
                        {"right", where.right},
                        {"bottom", where.bottom}});
  }
  return list;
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
  if (const auto* boxes = std::get_if<Boxes>(&output.finding)) json["boxes"] = as_json(*boxes);
  if (const auto* mask = std::get_if<Mask>(&output.finding))
    json["mask"] = as_json(mask->areas, "share");
  if (!output.picture_file.empty()) json["picture_file"] = output.picture_file.string();
  if (!output.file.empty()) json["file"] = output.file.string();
  if (output.file.empty() && output.top.empty()) json["values"] = output.values;
  return json;
}

std::string name_of(const RankedClass& what) {
  return fmt::format("class {}{}", what.index,
                     what.label.empty() ? "" : ": " + printable(what.label));
}

std::string heading(const OutputSummary& output) {
  std::string text = fmt::format("{}: {} {}", printable(output.name), to_string(output.type.dtype),
                                 to_string(output.type.shape));
  if (!output.top.empty()) {
    text += output.are_probabilities ? ", probabilities" : ", raw scores (not probabilities)";
  }
  if (const auto* boxes = std::get_if<Boxes>(&output.finding)) {
    text += fmt::format(", {} box{}", boxes->size(), boxes->size() == 1 ? "" : "es");
  }
  if (std::holds_alternative<Mask>(output.finding)) text += ", a mask";
  if (std::holds_alternative<Picture>(output.finding)) text += ", a picture";
  if (!output.file.empty()) text += ", saved as " + printable(output.file.string());
  if (!output.picture_file.empty()) text += " and " + printable(output.picture_file.string());
  return text;
}

std::vector<std::string> details(const OutputSummary& output) {
  std::vector<std::string> lines;
  if (const auto* boxes = std::get_if<Boxes>(&output.finding)) {
    for (const auto& [what, where] : *boxes) {
      lines.push_back(fmt::format("{:9.4f}  ({:.1f}, {:.1f}) to ({:.1f}, {:.1f})  {}", what.score,
                                  where.left, where.top, where.right, where.bottom, name_of(what)));
    }
  } else if (const auto* mask = std::get_if<Mask>(&output.finding)) {
    for (const RankedClass& area : mask->areas) {
      lines.push_back(fmt::format("{:8.2f}%  {}", 100 * area.score, name_of(area)));
    }
  } else if (output.top.empty() && !output.values.empty()) {
    const auto shown = std::span(output.values).first(std::min(kValuesShown, output.values.size()));
    lines.push_back(fmt::format("{:g}{}", fmt::join(shown, " "),
                                shown.size() < output.values.size() ? " ..." : ""));
  }
  for (size_t row = 0; row < output.top.size(); ++row) {
    if (output.top.size() > 1) lines.push_back(fmt::format("row {}", row));
    for (const RankedClass& what : output.top[row]) {
      lines.push_back(fmt::format("{:9.4f}  {}", what.score, name_of(what)));
    }
  }
  return lines;
}

std::string as_text(const OutputSummary& output, std::string_view indent) {
  std::string text = fmt::format("{}{}\n", indent, heading(output));
  for (const std::string& line : details(output)) text += fmt::format("{}  {}\n", indent, line);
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
