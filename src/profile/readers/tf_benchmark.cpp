#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "profile/readers/readers.h"

// TensorFlow's StatSummarizer since 2017, as the benchmark tools of TensorFlow and TFLite print it.
namespace lamina::readers {
namespace {

using Lines = std::span<const Line>;

constexpr std::string_view kRunOrder = "= Run Order =";

Lines starting_at(Lines lines, std::string_view part) {
  return {std::find_if(lines.begin(), lines.end(),
                       [&](const Line& line) { return contains(line.text, part); }),
          lines.end()};
}

struct Columns {
  bool is_csv;
  size_t times;  // how many come before the shares; the average is the last
  bool has_calls;
};

Columns parse_header(const Line& line) {
  if (!contains(line.text, "node type")) line.expected("a header with [node type]");
  return {.is_csv = line.text.starts_with("node type,"),
          .times = contains(line.text, "start") ? 3U : 2U,
          .has_calls = contains(line.text, "times called")};
}

// TFLite names a row after its outputs, and those after all that was fused: "[conv;relu]:4".
void name_row(LayerRecord& row, std::string_view name) {
  const size_t end = name.rfind(']');
  if (name.starts_with('[') && end != std::string_view::npos) name = name.substr(1, end - 1);
  for (const std::string_view output : split(name, ", ")) {
    for (const std::string_view layer : split(output, ";")) row.source_layers.emplace_back(layer);
  }
  row.name = row.source_layers.front();
}

// A type may hold spaces, so the row is read outwards from its two shares.
LayerRecord parse_row(const Line& line, const Columns& columns, bool& shows_averages) {
  const Words words = split(line.text);
  const auto cell = [&](size_t index) { return trim(words[index], columns.is_csv ? "," : ""); };
  size_t share = 0;
  while (share < words.size() && !cell(share).ends_with('%')) ++share;
  const size_t name = share + (columns.has_calls ? 4 : 3);
  if (share < columns.times || name > words.size()) line.expected("a value for each column");

  const double per_call = line.real(cell(share - 1));
  shows_averages = shows_averages || per_call != line.real(cell(share - 2));
  const double calls = columns.has_calls ? std::max(line.real(cell(share + 3)), 1.0) : 1;
  LayerRecord row{.type = std::string(trim(span_of(words, 0, share - columns.times), ",")),
                  .timing = {per_call * calls},
                  .allocated_bytes = std::llround(line.real(cell(share + 2)) * 1000)};
  name_row(row, span_of(words, name, words.size()));
  return row;
}

std::optional<double> ms_after(const Line& line, std::string_view label) {
  const std::optional<double> us = line.real_after(label);
  return us ? std::optional(*us / 1000) : std::nullopt;
}

// "count=50 first=910 curr=880 min=860 max=990 avg=884.2 std=21"
Timing parse_statistics(const Line& line) {
  return {.time_ms = ms_after(line, contains(line.text, "avg=") ? "avg=" : "curr="),
          .min_ms = ms_after(line, "min="),
          .max_ms = ms_after(line, "max="),
          .repetitions = std::llround(line.real_after("count=").value_or(0))};
}

void add_set_up(Profile& result, const Log& log) {
  result.model.file = trim(log.value("Graph:"), "[]");
  const std::optional<double> threads = parse_figure(trim(log.value("Num threads:"), "[]"));
  if (threads >= 1) result.settings.threads = std::llround(*threads);
  const std::string shapes = log.value("Input shapes:");
  if (const auto batch = parse_figure(split(trim(shapes, "[]"), ",").front())) {
    result.settings.batch = std::llround(*batch);
  }
  if (const Line* line = log.find("nference timings in us:")) {
    result.startup = {.load_ms = ms_after(*line, "Init:"),
                      .first_run_ms = ms_after(*line, "First inference:")};
    result.total.unprofiled_ms = ms_after(*line, "no stats:");
  }
}

// The benchmark prints its wall time before the tables. The summary after them adds up the nodes.
void add_total(Profile& result, const Log& log, Lines table) {
  const Lines summary = starting_at(table, "Timings (microseconds):");
  Timing& total = result.total.timing;
  for (const Line& line : Lines(log.lines.data(), table.data())) {
    if (line.after("count=")) total = parse_statistics(line);
  }
  if (!total.time_ms && !summary.empty()) {
    total = parse_statistics(summary.front());
    result.notes.emplace_back("The total adds up the nodes, and is not wall time.");
  }
  const Lines count = starting_at(table, " nodes observed");
  const auto observed = count.empty() ? std::nullopt : parse_figure(split(count.front().text)[0]);
  if (!observed) result.notes.emplace_back("The log ends early, so nodes may be missing.");
  if (observed > static_cast<double>(result.layers.size())) {
    result.notes.push_back(
        fmt::format("The log has {} of {} nodes.", result.layers.size(), *observed));
  }
}

}  // namespace

Results read_tf_benchmark(const Log& log) {
  // TFLite first reports on its initialisation, in the same form.
  const bool has_runs = log.find("for Regular Benchmark Runs") != nullptr;
  const Lines report = starting_at(log.lines, has_runs ? "for Regular Benchmark Runs" : "");
  Lines table = starting_at(report, kRunOrder);
  if (table.empty()) table = starting_at(report, "= Top by Computation Time =");
  if (table.size() < 2) return {};
  if (!has_runs && log.find("for Benchmark Initialization") != nullptr) {
    fail("the log ends before its profile of the runs: it has only that of the initialisation");
  }
  const bool is_lite = has_runs || log.find(".tflite") != nullptr;
  Profile result{.source = is_lite ? "TFLite benchmark" : "TensorFlow benchmark",
                 .model = {.format = is_lite ? "tflite" : "tensorflow"},
                 .engine = {is_lite ? "TensorFlow Lite" : "TensorFlow"}};
  const Columns columns = parse_header(table[1]);
  bool shows_averages = false;
  for (const Line& line : table.subspan(2)) {
    if (!contains(line.text, columns.is_csv ? "%, " : "% ")) break;
    result.layers.push_back(parse_row(line, columns, shows_averages));
  }
  add_set_up(result, log);
  add_total(result, log, table);
  const std::optional<int64_t> runs = result.total.timing.repetitions;
  if (!shows_averages && runs > 1) {
    result.notes.emplace_back(
        "Each node's average equals its first time: the rows are of one run.");
  }
  for (LayerRecord& row : result.layers) row.timing.repetitions = shows_averages ? runs : 1;
  if (!starting_at(table.subspan(1), kRunOrder).empty()) {
    result.notes.emplace_back(
        "Only the first table of nodes is shown. The log has others, of "
        "subgraphs, delegates or later runs.");
  }
  return {result};
}

}  // namespace lamina::readers
