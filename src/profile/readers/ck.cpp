#include <algorithm>
#include <set>

#include "core/error.h"
#include "profile/readers/readers.h"
#include "profile/statistics.h"
#include "profile/text.h"

// Collective Knowledge's runs of `caffe time`, as a web page and as raw JSON.
namespace lamina::readers {
namespace {

constexpr size_t kRowsOfPage = 1000;
constexpr double kResolutionMs = 0.1;

// Caffe runs forward through the layers' numbers, and then back.
void sort_into_running_order(std::vector<LayerRecord>& rows) {
  const auto place = [](const LayerRecord& row) {
    const bool is_backward = row.direction == "backward";
    return std::pair(is_backward, is_backward ? -row.index : row.index);
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const auto& a, const auto& b) { return place(a) < place(b); });
}

void set_device(Profile& result, std::string device) {
  MachineRecord& machine = result.machine;
  if (!device.empty()) machine.processor = device == "cpu" ? machine.cpu : machine.gpu;
  result.settings.device = std::move(device);
}

std::optional<double> layer_number(std::string_view word) {
  return remove_suffix(word, ":") ? parse_figure(word) : std::nullopt;
}

// "07: conv2/3x3 forward 23.2 23.3 23.4 3"
std::optional<LayerRecord> page_row(const Line& line) {
  const Words words = split(line.text);
  const std::optional<double> number = layer_number(words.front());
  if (!number) return std::nullopt;
  const size_t at = words.size() - 5;
  if (words.size() < 7 || (words[at] != "forward" && words[at] != "backward")) {
    line.expected("a layer, a direction, three times and the repetitions");
  }
  const double least = line.real(words[at + 1]);
  // Equal samples have no peak, and the page then shows 0.
  const double expected = std::max(line.real(words[at + 2]), least);
  return LayerRecord{.index = static_cast<int64_t>(*number),
                     .name = span_of(words, 1, at),
                     .direction = std::string(words[at]),
                     .timing = {.time_ms = expected,
                                .min_ms = least,
                                .max_ms = line.real(words[at + 3]),
                                .repetitions = line.whole(words[at + 4]),
                                .expected_ms = expected}};
}

EngineRecord page_engine(const Log& log) {
  EngineRecord engine{log.value("DNN engine name:"), log.value("DNN engine version:")};
  bool is_listing = false;
  for (const Line& line : log.lines) {
    const auto first = line.after("DNN engine dependencies:");
    if (!first && !is_listing) continue;
    const Words parts = split(first.value_or(line.text), "=");
    is_listing = first || parts.size() == 2;
    if (parts.size() == 2) engine.libraries.emplace_back(parts[0], parts[1]);
  }
  return engine;
}

void add_what_the_page_hides(Profile& result) {
  std::set<int64_t> numbers;
  for (const LayerRecord& row : result.layers) numbers.insert(row.index);
  const auto whole_count = 2 * (static_cast<size_t>(*numbers.rbegin()) + 1);
  if (result.layers.size() == kRowsOfPage) {
    result.notes.push_back(fmt::format(
        "The page is cut off at {} rows: layers after number {} are missing, so sums are not the "
        "model's totals.",
        kRowsOfPage, *numbers.rbegin()));
  } else if (result.layers.size() < whole_count) {
    result.notes.push_back(
        fmt::format("The page lacks at least {}, so sums are not the model's totals.",
                    plural(static_cast<int64_t>(whole_count - result.layers.size()), "row")));
  } else {
    result.total.timing.time_ms = result.layers_ms();
    result.notes.emplace_back("The page gives no total, so it is the sum of the rows.");
  }
  result.notes.emplace_back("The page rounds times to one decimal: 0 means under 0.1 ms.");
}

Profile json_run(const Node& run) {
  Profile result{.settings = {.batch = run["REAL_ENV_CK_CAFFE_BATCH_SIZE"].whole()},
                 .total = {.timing = {run["time_fwbw_ms"].real()}}};
  for (const Node& row : run["per_layer_info"].items()) {
    const std::string label = row["label"].required().text();
    const Words words = split(label);
    result.layers.push_back({.index = row["index"].whole().value_or(0),
                             .name = span_of(words, layer_number(words[0]) ? 1 : 0, words.size()),
                             .direction = row["direction"].required().text(),
                             .timing = {row["time_ms"].required().real()}});
  }
  sort_into_running_order(result.layers);
  return result;
}

Timing likeliest(std::vector<double> times) {
  Timing timing = summarize(std::move(times));
  timing.time_ms = timing.expected_ms;
  return timing;
}

// Of an entry of the crowd's repository.
void add_meta(Profile& result, const Node& meta) {
  const Node engine = meta["xdeps"]["lib-caffe"];
  result.engine = {engine["data_name"].text(), engine["ver"].text()};
  const Node versions = meta["xversions"];
  for (const std::string& name : versions.keys()) {
    result.engine.libraries.emplace_back(name, versions[name].text());
  }
  result.model.name = meta["xdeps"]["caffemodel"]["data_name"].text();
  result.model.version = meta["xdeps"]["caffemodel"]["ver"].text();
  result.machine = {.platform = meta["plat_name"].text(),
                    .cpu = meta["cpu_name"].text(),
                    .gpu = meta["gpu_name"].text(),
                    .os = meta["os_name"].text()};
  set_device(result, meta[meta["dnn_type"] ? "dnn_type" : "caffe_type"].text());
}

// Of one point of an experiment.
void add_features(Profile& result, const Node& point) {
  const Node platform = point["features"]["platform"];
  result.machine = {.platform = platform["platform"]["name"].text(),
                    .cpu = platform["cpu"]["name"].text(),
                    .gpu = platform["gpu"]["name"].text(),
                    .os = platform["os"]["name"].text()};
  std::erase(result.machine.platform, '\0');  // from a device tree
  result.model.file = point["choices"]["env"]["CK_CAFFE_MODEL_WEIGHTS"].text();
  const std::string command = point["choices"]["cmd_key"].text();
  const bool has_gpu = !result.machine.gpu.empty();
  set_device(result, command == "time_gpu"               ? "gpu"
                     : command == "time_cpu" || !has_gpu ? "cpu"
                                                         : "");
}

}  // namespace

Results read_ck_page(const Log& log) {
  const Line* header = log.find("Direction Min time");
  if (header == nullptr) return {};
  Profile result{.date = iso_date(log.value("Date:")),
                 .source = "Collective Knowledge page",
                 .license = log.value("License:"),
                 .model = {.name = log.value("DNN model name:"),
                           .version = log.value("DNN model version:"),
                           .format = "caffe"},
                 .engine = page_engine(log),
                 .machine = {.platform = log.value("Platform:"),
                             .cpu = log.value("CPU:"),
                             .gpu = log.value("GPU:"),
                             .os = log.value("OS:")},
                 .total = {.resolution_ms = kResolutionMs}};
  set_device(result, log.value("DNN engine type:"));
  for (const Line& line : log.lines) {
    const std::string_view batch = line.after("Batch size:").value_or("");
    if (!batch.empty()) result.settings.batch = line.whole(batch);
    if (line.number <= header->number) continue;
    if (contains(line.text, "Direction Min time")) line.expected("one page in a file");
    if (auto row = page_row(line)) result.layers.push_back(std::move(*row));
  }
  if (result.layers.empty()) header->expected("rows after this");
  add_what_the_page_hides(result);
  sort_into_running_order(result.layers);
  return {result};
}

Results read_ck_json(const Node& document) {
  const Node list = document["characteristics_list"];
  if (!list && !document["characteristics"]) return {};
  Results runs;
  int64_t failures = 0;
  for (const Node& entry : list ? list.items() : std::vector{document["characteristics"]}) {
    if (!entry["run"]["per_layer_info"].first()) continue;
    runs.push_back(json_run(entry["run"]));
    failures += entry["run"]["run_success"].text() == "no" ? 1 : 0;
  }
  if (runs.empty()) fail("expected a Collective Knowledge run with 'per_layer_info', got none");
  Profile result = merge_runs(runs, likeliest);
  result.source = "Collective Knowledge JSON";
  result.model.format = "caffe";
  result.engine.name = "Caffe";
  document["meta"] ? add_meta(result, document["meta"]) : add_features(result, document);
  if (failures > 0) {
    result.notes.push_back(fmt::format(
        "{} ended in an error after printing the times, which count.", plural(failures, "run")));
  }
  return {result};
}

}  // namespace lamina::readers
