#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "profile/readers/readers.h"
#include "profile/readers/table.h"

// MLModelScope's layer table, copied from its page or downloaded, and its summaries in JSON.
namespace lamina::readers {
namespace {

// "[[1 28 28 64] [1 10]]"
std::vector<Shape> parse_shapes(const Line& line, std::string_view text) {
  std::vector<Shape> shapes;
  if (trim(text, "[] ").empty()) return shapes;
  for (const std::string_view tensor : split(trim(text, "[] "), "]")) {
    Shape& shape = shapes.emplace_back();
    for (const std::string_view word : split(trim(tensor, "[, "))) {
      if (!word.empty()) shape.push_back(line.whole(trim(word, ",")));
    }
  }
  return shapes;
}

// MLModelScope's own figure for a cell that lists its samples, as in "12;14;13".
double trimmed_mean(const Line& line, std::string_view cell) {
  std::vector<double> values;
  for (const std::string_view word : split(cell, ";")) values.push_back(line.real(word));
  std::sort(values.begin(), values.end());
  const auto count = std::ssize(values);
  const auto low = count == 3 ? 1 : count / 5;
  const auto high = count < 3 ? 0 : std::max<int64_t>(count / 5, 1);
  return std::accumulate(values.begin() + low, values.end() - high, 0.0) /
         static_cast<double>(count - low - high);
}

// Nothing for the page's other text.
std::optional<LayerRecord> parse_row(const Header& header, const Line& line) {
  const Words cells = header.cells(line);
  const auto cell = [&](std::string_view title) { return header.cell(cells, title); };
  const auto count = [&](std::string_view title) -> std::optional<int64_t> {
    if (cell(title).empty()) return std::nullopt;
    return std::llround(trimmed_mean(line, cell(title)));
  };
  const bool is_row = cells.size() > 1 && parse_figure(cell("layer_index"));
  if (!is_row && !contains(line.text, "[[")) return std::nullopt;
  if (cells.size() > header.size() || cell("layer_name").empty() ||
      cell("layer_duration (us)").empty()) {
    line.expected("one value for each column, with layer_name and layer_duration (us)");
  }
  return LayerRecord{.index = line.whole(cell("layer_index")),
                     .name = std::string(cell("layer_name")),
                     .type = std::string(cell("layer_type")),
                     .shapes = parse_shapes(line, cell("layer_shape")),
                     .timing = {trimmed_mean(line, cell("layer_duration (us)")) / 1000},
                     .flops = count("layer_flops"),
                     .allocated_bytes = count("layer_allocated_bytes"),
                     .in_use_bytes = count("layer_allocator_bytes_in_use"),
                     .peak_bytes = count("layer_peak_allocated_bytes")};
}

// Every time repeats its layer's name, so `room` bounds the bytes of all the rows.
Profile summary(const Node& node, size_t& room) {
  Profile result{.date = iso_date(node["created_at"].text()),
                 .source = "MLModelScope JSON",
                 .model = {node["model_name"].text(), node["model_version"].text()},
                 .engine = {node["framework_name"].text(), node["framework_version"].text()},
                 .machine = {.architecture = node["machine_architecture"].text()},
                 .settings = {.device = node["using_gpu"].flag().value_or(false) ? "gpu" : "cpu",
                              .batch = node["batch_size"].whole()},
                 .notes = {"The file keeps neither the layers' order nor a total."}};
  bool has_lists = false;
  for (const Node& layer : node["layer_informations"].items()) {
    const std::string name = layer["name"].required().text();
    const std::vector<Node> durations = layer["durations"].items();
    const size_t bytes = durations.size() * (name.size() + sizeof(LayerRecord));
    if (bytes > room) layer["durations"].expected("fewer times");
    room -= bytes;
    has_lists = has_lists || durations.size() > 1;
    for (const Node& us : durations) {
      result.layers.push_back({.name = name, .timing = {*us.required().real() / 1000}});
      if (result.engine.name == "TensorRT")
        result.layers.back().source_layers = tensorrt_layers(name);
    }
  }
  if (has_lists) {
    result.notes.emplace_back(
        "A name with several times has a row for each. The file does not say "
        "whether they are layers of one name or repeats of one layer.");
  }
  return result;
}

}  // namespace

Results read_mlmodelscope_table(const Log& log) {
  std::optional<Header> header;
  Profile result{.source = "MLModelScope table"};
  bool is_whole = true;
  for (const Line& line : log.lines) {
    if (Header::is_in(line, "layer_index", "layer_duration")) {
      header.emplace(line);
    } else if (line.after("Showing ") && contains(line.text, " entries")) {
      is_whole = contains(line.text, fmt::format(" of {} entries", result.layers.size())) &&
                 !contains(line.text, "filtered");
    } else if (auto row = header ? parse_row(*header, line) : std::nullopt) {
      result.layers.push_back(std::move(*row));
    }
  }
  if (!header) return {};
  std::stable_sort(result.layers.begin(), result.layers.end(),
                   [](const auto& a, const auto& b) { return a.index < b.index; });
  if (is_whole) result.total.timing.time_ms = result.layers_ms();
  result.notes.emplace_back(is_whole ? "The table gives no total, so it is the sum of the rows."
                                     : "The page shows only some of the table's rows.");
  return {result};
}

Results read_mlmodelscope_json(const Node& document) {
  if (!document.first()["framework_name"]) return {};
  Results results;
  size_t room = kMaxRows * sizeof(LayerRecord);
  for (const Node& node : document.is_list() ? document.items() : std::vector{document}) {
    if (Profile result = summary(node, room); !result.layers.empty())
      results.push_back(std::move(result));
  }
  if (results.empty()) fail("expected an MLModelScope summary with 'layer_informations', got none");
  return results;
}

}  // namespace lamina::readers
