#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "profile/compare.h"
#include "profile/json.h"

namespace lamina {
namespace {

using namespace json;

constexpr size_t kTopRows = 25;

std::string letter(size_t result) { return {static_cast<char>('A' + result)}; }

Json spent_fields(const Spent& spent) {
  const std::optional<Ratio>& ratio = spent.ratio;
  return {{"time_ms", given(spent.time_ms)},
          {"ratio", ratio ? Json(ratio->value) : Json()},
          {"uncertainty", ratio ? given(ratio->uncertainty) : Json()},
          {"significant", ratio ? Json(ratio->is_significant()) : Json()},
          {"regression", ratio ? Json(ratio->is_regression) : Json()}};
}

Json group_fields(const LayerGroup& group) {
  const auto result_fields = [](const Spent& spent) {
    return merged({{"rows", spent.rows}}, spent_fields(spent));
  };
  return {{"name", group.name},
          {"type", given(group.type)},
          {"direction", given(group.direction)},
          {"source_layers", given(group.source_layers)},
          {"results", list(group.results, result_fields)}};
}

Json csv_fields(const LayerGroup& group) {
  Json fields{{"name", group.name},
              {"type", given(group.type)},
              {"direction", given(group.direction)},
              {"source_layers", given(join(group.source_layers))},
              {"A_time_ms", given(group.results.front().time_ms)}};
  for (size_t result = 1; result < group.results.size(); ++result) {
    const Json spent = spent_fields(group.results[result]);
    for (const auto& field : spent.items())
      fields[letter(result) + '_' + field.key()] = field.value();
  }
  return fields;
}

bool is_matched(const LayerGroup& group) {
  const auto has_rows = [](const Spent& spent) { return !spent.rows.empty(); };
  return has_rows(group.results.front()) &&
         std::any_of(group.results.begin() + 1, group.results.end(), has_rows);
}

// Regressions come first, then the most time gained or lost, then what has no match.
std::tuple<bool, bool, double> weight(const LayerGroup& group) {
  bool is_regression = false;
  double ms = 0;
  for (const Spent& spent : group.results) {
    const double baseline_ms = group.results.front().time_ms.value_or(0);
    is_regression = is_regression || (spent.ratio && spent.ratio->is_regression);
    if (spent.ratio) ms = std::max(ms, baseline_ms * std::abs(spent.ratio->value - 1));
    if (!is_matched(group)) ms = std::max(ms, spent.time_ms.value_or(0));
  }
  return {is_regression, is_matched(group), ms};
}

std::vector<Cell> cells_of(const LayerGroup& group, bool has_backward, Tone tone) {
  const size_t others = std::max<size_t>(group.source_layers.size(), 1) - 1;
  std::vector<Cell> cells{
      {others > 0 ? fmt::format("{} +{}", group.name, others) : group.name, tone},
      {has_backward ? group.direction : "", Tone::faint},
      {group.type}};
  for (const Spent& spent : group.results) {
    cells.push_back({spent.time_ms        ? format_time(*spent.time_ms)
                     : spent.rows.empty() ? "–"
                                          : "",
                     tone});
    if (&spent == &group.results.front()) continue;
    Cell value;
    Cell uncertainty{"", Tone::faint};
    if (const std::optional<Ratio>& ratio = spent.ratio) {
      value = {fmt::format("{:.{}f}×", ratio->value, ratio->value < 0.0995 ? 3 : 2),
               !ratio->is_significant() ? Tone::plain
               : ratio->value > 1       ? Tone::warning
                                        : Tone::accent};
      if (ratio->uncertainty) uncertainty.text = fmt::format("{:.0f}%", 100 * *ratio->uncertainty);
    }
    cells.insert(cells.end(), {value, uncertainty});
  }
  return cells;
}

Table layer_table(const Comparison& comparison, bool all_rows) {
  Table table{layer_names(), words("Pass"), words("Type", 2, 11), numbers("A")};
  for (size_t result = 1; result < comparison.labels.size(); ++result) {
    table.insert(table.end(), {numbers(letter(result), result > 1 ? 3 : 0),
                               numbers(letter(result) + "/A"), numbers("±", 1)});
  }
  std::vector<LayerGroup> groups = comparison.layers;
  const bool has_backward = std::any_of(groups.begin(), groups.end(), [](const LayerGroup& group) {
    return group.direction == "backward";
  });
  if (!all_rows) {
    std::stable_sort(groups.begin(), groups.end(),
                     [](const auto& a, const auto& b) { return weight(a) > weight(b); });
    groups.resize(std::min(groups.size(), kTopRows));
  }
  add_row(table, cells_of(comparison.total, false, Tone::strong));
  for (const LayerGroup& group : groups) add_row(table, cells_of(group, has_backward, Tone::plain));
  if (const size_t rest = comparison.layers.size() - groups.size(); rest > 0) {
    add_row(table, {{plural(static_cast<int64_t>(rest), "more row"), Tone::faint}});
  }
  return table;
}

Table set_up_table(const Comparison& comparison) {
  Table table{words("Set-up", 0, 16)};
  for (size_t result = 0; result < comparison.labels.size(); ++result) {
    table.push_back(words(letter(result), 0, 8));
  }
  for (const SetUpDifference& difference : comparison.differences) {
    // That one says what the others leave out is no difference that is known.
    const std::vector<std::string>& values = difference.values;
    if (std::count(values.begin(), values.end(), "") == std::ssize(values) - 1) continue;
    std::vector<Cell> cells{{difference.field, Tone::faint}};
    for (const std::string& value : values) cells.push_back({value.empty() ? "–" : value});
    add_row(table, std::move(cells));
  }
  return table;
}

std::string matching_line(const Comparison& comparison) {
  const std::vector<LayerGroup>& groups = comparison.layers;
  std::vector<std::string> parts{
      plural(std::count_if(groups.begin(), groups.end(), is_matched), "group") + " of layers"};
  for (size_t result = 0; result < comparison.labels.size(); ++result) {
    const auto count = std::count_if(groups.begin(), groups.end(), [&](const LayerGroup& group) {
      return !is_matched(group) && !group.results[result].rows.empty();
    });
    if (count > 0) parts.push_back(fmt::format("{} of {} found no match", count, letter(result)));
  }
  return join(parts, "; ");
}

Facts verdict(const Comparison& comparison) {
  Facts facts{{"Matched", matching_line(comparison)}};
  for (const std::string& note : comparison.notes) facts.push_back({"Note", note});
  for (const std::string& text : comparison.regressions) {
    facts.push_back({"Regression", text, Tone::warning});
  }
  if (comparison.fail_above && comparison.regressions.empty()) {
    facts.push_back({"Passed",
                     fmt::format("Nothing is slower by more than {:g}% and the noise.",
                                 100 * *comparison.fail_above),
                     Tone::strong});
  }
  return facts;
}

}  // namespace

std::string to_json(const Comparison& comparison) {
  const auto difference_fields = [](const SetUpDifference& difference) -> Json {
    return {{"field", difference.field}, {"values", difference.values}};
  };
  return dump({{"format", "lamina-comparison"},
               {"version", 1},
               {"labels", comparison.labels},
               {"notes", comparison.notes},
               {"differences", list(comparison.differences, difference_fields)},
               {"fail_above", given(comparison.fail_above)},
               {"regressions", comparison.regressions},
               {"total", group_fields(comparison.total)},
               {"layers", list(comparison.layers, group_fields)}});
}

std::string to_csv(const Comparison& comparison) {
  std::string csv = csv_header(csv_fields(comparison.total));
  for (const LayerGroup& group : comparison.layers) csv += csv_line(csv_fields(group));
  return csv;
}

Page report(const Comparison& comparison, bool all_rows) {
  Facts legend;
  for (const std::string& label : comparison.labels)
    legend.push_back({letter(legend.size()), label});
  return {legend, set_up_table(comparison), layer_table(comparison, all_rows), verdict(comparison)};
}

}  // namespace lamina
