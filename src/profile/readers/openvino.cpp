#include <algorithm>

#include "core/error.h"
#include "profile/readers/readers.h"
#include "profile/readers/table.h"
#include "profile/statistics.h"

// OpenVINO's performance counters, as its samples print them and as benchmark_app saves them.
namespace lamina::readers {
namespace {

bool is_skipped(std::string_view status) {
  return status.ends_with("NOT_RUN") || status.ends_with("OPTIMIZED_OUT");
}

LayerRecord counter(std::string_view name, std::string_view status, std::string_view type,
                    std::string_view kernel, double ms) {
  std::string_view layer = name;
  if (layer.starts_with("subgraph") && contains(layer, ": ")) layer = split(layer, ": ").back();
  remove_suffix(layer, "/WithoutBiases");
  return {.name = std::string(name),
          .type = std::string(type),
          .source_layers = {std::string(layer)},
          .kernel = std::string(is_skipped(status) ? "no step" : kernel),
          .timing = {ms}};
}

// "conv1 EXECUTED layerType: Convolution realTime: 49 cpu: 49 execType: jit_avx2_FP32", in
// microseconds. Later releases print "realTime (ms):", in another order.
LayerRecord printed_counter(const Line& line) {
  const auto word_after = [&](std::string_view label) {
    return contains(line.text, label) ? split(trim(split(line.text, label)[1])).front() : "";
  };
  const Words head = split(trim(split(line.text, "layerType:").front()));
  std::optional<double> ms = line.real_after("realTime (ms):");
  if (const auto us = line.real_after("realTime:")) ms = *us / 1000;
  if (!ms || head.size() < 2) line.expected("a name, a status, layerType and realTime");
  return counter(span_of(head, 0, head.size() - 1), head.back(), word_after("layerType:"),
                 word_after("execType:"), *ms);
}

double printed_total(const Line& line, const Profile& request) {
  if (contains(line.text, "microseconds")) return *line.real_after("Total time:") / 1000;
  if (contains(line.text, "milliseconds")) return *line.real_after("Total time:");
  return request.layers_ms();
}

void read_csv_row(const Header& header, const Line& line, Profile& request) {
  const Words cells = header.cells(line);
  const auto cell = [&](std::string_view title) { return header.cell(cells, title); };
  const std::string_view status = cell("execstatus");
  if (status.ends_with("EXECUTED") || is_skipped(status) ||
      (!status.empty() && parse_figure(cell("realtime (ms)")))) {
    if (cells.size() > header.size()) line.expected("one value for each column");
    request.layers.push_back(counter(cell("layername"), status, cell("layertype"), cell("exectype"),
                                     line.real(cell("realtime (ms)"))));
  } else if (cell("layername") == "Total" && !cell("realtime (ms)").empty() &&
             !request.total.timing.time_ms) {
    request.total.timing.time_ms = line.real(cell("realtime (ms)"));
  } else if (contains(line.text, "EXECUTED")) {
    line.expected("one value for each column");
  }
}

Profile json_request(const Node& node) {
  Profile request{.total = {.timing = {node["total_real_time"].real()}}};
  for (const Node& row : node["nodes"].required().items()) {
    request.layers.push_back(counter(row["name"].required().text(), row["status"].text(),
                                     row["node_type"].text(), row["exec_type"].text(),
                                     *row["real_time"].required().real()));
  }
  return request;
}

Results merge_requests(Results requests) {
  std::erase_if(requests, [](const Profile& request) { return request.layers.empty(); });
  if (requests.empty()) return {};
  const auto is_idle = [](const Profile& request) { return request.layers_ms() == 0; };
  if (!std::all_of(requests.begin(), requests.end(), is_idle)) std::erase_if(requests, is_idle);
  Profile result =
      requests.size() == 1 ? requests.front() : merge_runs(requests, summarize_by_mean);
  result.source = "OpenVINO counters";
  result.engine.name = "OpenVINO";
  result.notes.emplace_back(result.total.timing.time_ms
                                ? "The total adds up the layers, and is not wall time."
                                : "The log ends before its total, so layers may be missing.");
  const auto is_cut = [](const LayerRecord& row) { return row.name.ends_with("..."); };
  if (std::any_of(result.layers.begin(), result.layers.end(), is_cut)) {
    result.notes.emplace_back(
        "The log cuts long names short. A report saved as CSV has them whole.");
  }
  return {result};
}

}  // namespace

Results read_openvino_log(const Log& log) {
  Results requests(1);
  std::optional<Header> header;
  const Line* untitled = nullptr;  // a row that came before any header
  for (const Line& line : log.lines) {
    const bool is_header = Header::is_in(line, "layername", "realtime");
    if (is_header && untitled != nullptr) untitled->expected("a header above this row");
    if (is_header) header.emplace(line);
    if (is_header || line.after("Performance counts for")) {
      if (!requests.back().layers.empty()) requests.emplace_back();
    } else if (contains(line.text, "layerType:")) {
      requests.back().layers.push_back(printed_counter(line));
    } else if (line.after("Total time:") && !requests.back().layers.empty()) {
      requests.back().total.timing.time_ms = printed_total(line, requests.back());
      requests.emplace_back();
    } else if (header) {
      read_csv_row(*header, line, requests.back());
    } else if (untitled == nullptr && contains(line.text, "EXECUTED")) {
      untitled = &line;
    }
  }
  return merge_requests(std::move(requests));
}

Results read_openvino_json(const Node& document) {
  Results requests;
  for (const Node& node : document["detailed_performance"].items()) {
    requests.push_back(json_request(node));
  }
  if (const Node node = document["avg_performance"]) requests.push_back(json_request(node));
  if (document["total_real_time"]) requests.push_back(json_request(document));
  return merge_requests(std::move(requests));
}

}  // namespace lamina::readers
