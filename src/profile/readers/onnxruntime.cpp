#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/error.h"
#include "profile/readers/readers.h"
#include "profile/readers/trace.h"
#include "profile/statistics.h"

namespace lamina::readers {
namespace {

constexpr size_t kMaxEvents = 1'000'000;  // ONNX Runtime records no more
constexpr double kSlowWarmUp = 1.2;

struct Calls {
  LayerRecord row;
  double first_start = 0;
  std::vector<double> times;
};

// A node that was moved to a blocked layout is named after its output, and PyTorch names an output
// after its node: "/relu/Relu_output_0_nchwc".
std::string source_layer(std::string_view name) {
  remove_prefix(name, "fused ");
  if (remove_suffix(name, "_nchwc")) remove_suffix(name, "_output_0");
  return std::string(name);
}

LayerRecord describe(std::string_view name, const TraceEvent& event) {
  LayerRecord row{.name = std::string(name),
                  .type = event.op_name,
                  .source_layers = {source_layer(name)},
                  .shapes = event.output_shapes,
                  .kernel = std::string(split(event.provider, "ExecutionProvider").front())};
  if (const auto bytes = parse_figure(event.output_size))
    row.allocated_bytes = std::llround(*bytes);
  return row;
}

}  // namespace

Results read_onnxruntime(std::string_view json) {
  if (!json.starts_with('[')) return {};
  std::vector<Calls> nodes;
  std::unordered_map<std::string, size_t> places;
  std::vector<double> runs;
  size_t events = 0;
  Profile result{.source = "ONNX Runtime profile",
                 .model = {.format = "onnx"},
                 .engine = {"ONNX Runtime"},
                 .settings = {.device = "cpu"}};
  for_each_event(json, [&](const TraceEvent& event) {
    ++events;
    std::string_view name = event.name;
    const double ms = event.duration / 1000;
    if (event.category == "session" && name == "model_run") runs.push_back(ms);
    if (event.category == "session" && name.starts_with("model_loading"))
      result.startup.load_ms = ms;
    if (event.category == "session" && name == "session_initialization")
      result.startup.plan_ms = ms;
    if (!remove_suffix(name, "_kernel_time")) return;
    const auto [place, is_new] = places.emplace(event.node_index + ' ' + event.name, nodes.size());
    if (is_new) nodes.push_back({describe(name, event), event.start});
    Calls& calls = nodes[place->second];
    calls.first_start = std::min(calls.first_start, event.start);
    calls.times.push_back(ms);
    if (event.provider.starts_with("CUDA")) result.settings.device = "cuda";
  });
  if (nodes.empty()) return {};

  std::stable_sort(nodes.begin(), nodes.end(),
                   [](const Calls& a, const Calls& b) { return a.first_start < b.first_start; });
  const size_t count = runs.empty() ? nodes.front().times.size() : runs.size();
  for (Calls& calls : nodes) {
    calls.row.timing = summarize_over(count, std::move(calls.times));
    result.layers.push_back(std::move(calls.row));
  }
  if (!runs.empty()) result.total.timing = summarize_by_mean(runs);
  result.notes.push_back(count == 1 ? "The profile has one run, which includes warming up."
                                    : fmt::format("Times are means over all {} runs.", count));
  if (const auto median = result.total.timing.median_ms;
      median && runs[0] > kSlowWarmUp * *median) {
    result.notes.push_back(fmt::format(
        "They include a first run that took {:.1f} times the median.", runs[0] / *median));
  }
  if (result.settings.device == "cuda") {
    result.notes.emplace_back("A node's time is the host's, which need not wait for the GPU.");
  }
  if (events >= kMaxEvents) {
    result.notes.emplace_back("ONNX Runtime stops recording at a million events.");
  }
  return {result};
}

}  // namespace lamina::readers
