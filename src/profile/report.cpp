#include "profile/report.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "profile/export.h"
#include "profile/facts.h"
#include "profile/precision.h"

namespace lamina {
namespace {

constexpr size_t kTopRows = 25;
constexpr int kBarWidth = 6;
constexpr double kFarFromCeiling = 0.5;
constexpr double kWorthALook = 0.02;  // of the whole time

double time_of(const LayerRecord& layer) { return layer.timing.time_ms.value_or(0); }

struct SortKey {
  std::string_view name;
  bool (*before)(const LayerRecord& a, const LayerRecord& b);
};

constexpr std::array<SortKey, 8> kSortKeys{{
    {"time", [](const auto& a, const auto& b) { return time_of(a) > time_of(b); }},
    {"order", [](const auto& a, const auto& b) { return a.index < b.index; }},
    {"name", [](const auto& a, const auto& b) { return a.name < b.name; }},
    {"type", [](const auto& a, const auto& b) { return a.type < b.type; }},
    {"flops", [](const auto& a, const auto& b) { return a.flops > b.flops; }},
    {"memory", [](const auto& a, const auto& b) { return a.allocated_bytes > b.allocated_bytes; }},
    {"weights", [](const auto& a, const auto& b) { return a.weight_bytes > b.weight_bytes; }},
    {"headroom",
     [](const auto& a, const auto& b) {
       return (a.floor ? time_of(a) - a.floor->time_ms : 0) >
              (b.floor ? time_of(b) - b.floor->time_ms : 0);
     }},
}};

std::vector<LayerRecord> sorted(std::vector<LayerRecord> layers, const std::string& name) {
  for (const SortKey& key : kSortKeys) {
    if (key.name != name) continue;
    std::stable_sort(layers.begin(), layers.end(), key.before);
    return layers;
  }
  fail("cannot sort by '{}': expected one of {}", name, join(sort_keys()));
}

// Zero and absent both leave a cell empty, so that the eye finds the figures that matter.
template <class T, class Format>
Cell figure(std::optional<T> value, Format format) {
  return {value.value_or(0) > 0 ? format(*value) : ""};
}

Cell bytes(std::optional<int64_t> count) { return figure(count, format_bytes); }
Cell rate(std::optional<double> value) { return figure(value, format_figure); }

// Writes one table's times in one unit, and as shares of the whole.
class Scale {
 public:
  Scale(double largest_ms, const Profile& profile)
      : largest_ms_(largest_ms),
        whole_ms_(profile.layers_ms()),
        resolution_ms_(profile.total.resolution_ms.value_or(0)) {}

  std::string_view unit() const { return in_microseconds() ? "µs" : "ms"; }

  Cell time(std::optional<double> ms, Tone tone = Tone::plain) const {
    if (!ms) return {};
    const double factor = in_microseconds() ? 1000 : 1;
    const double largest = std::max(largest_ms_, *ms) * factor;
    const bool is_coarse = largest >= 99.995 || resolution_ms_ * factor >= 0.1;
    const int decimals = is_coarse ? 1 : largest >= 9.9995 ? 2 : 3;
    return {fmt::format("{}{:.{}f}", *ms < resolution_ms_ ? "<" : "",
                        std::max(*ms, resolution_ms_) * factor, decimals),
            tone};
  }

  double fraction(double ms) const { return whole_ms_ > 0 ? ms / whole_ms_ : 0; }

  Cell share(double ms, Tone tone = Tone::plain) const {
    if (whole_ms_ <= 0) return {};
    const double percent = 100 * fraction(ms);
    return {fmt::format("{:.{}f}%", percent, percent >= 99.95 ? 0 : 1), tone};
  }

  Cell bar(double ms) const {
    constexpr std::array kEighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    if (ms <= 0 || ms > largest_ms_) return {};
    const long eighths = std::lround(ms / largest_ms_ * kBarWidth * 8);
    std::string text;
    for (long i = 0; i < eighths / 8; ++i) text += "█";
    return {text + kEighths.at(eighths % 8), Tone::accent};
  }

 private:
  bool in_microseconds() const { return largest_ms_ < 0.1; }

  double largest_ms_;
  double whole_ms_;
  double resolution_ms_;
};

Cell ceiling(const LayerRecord& layer, const Scale& scale) {
  const std::optional<double> share = layer.ceiling_share();
  if (!share) return {};
  const bool stands_out = *share < kFarFromCeiling && scale.fraction(time_of(layer)) >= kWorthALook;
  return {fmt::format("{:.0f}%", 100 * *share), stands_out ? Tone::warning : Tone::plain};
}

std::string bound(const LayerRecord& layer) {
  if (!layer.floor || layer.kernel.empty()) return "";  // a sum of rows has no one bound
  return layer.floor->memory_level.empty() ? "compute" : layer.floor->memory_level;
}

std::string fused_with(const LayerRecord& layer) {
  std::vector<std::string> others = layer.source_layers;
  return std::erase(others, layer.name) > 0 ? join(others) : "";
}

// A row as its cells see it.
struct Row {
  const LayerRecord& layer;
  const Scale& scale;
  double running_ms;
};

struct LayerColumn {
  Column column;
  Cell (*cell)(const Row& row);
};
using LayerColumns = std::vector<LayerColumn>;

LayerColumns speed_columns(const Scale& scale) {
  return {
      {words("Type", 3, 11), [](const Row& r) { return Cell{r.layer.type}; }},
      {words("Output", 5, 16), [](const Row& r) { return Cell{format_shapes(r.layer.shapes)}; }},
      {words("Kernel", 7, 12), [](const Row& r) { return Cell{r.layer.kernel}; }},
      {numbers(std::string(scale.unit())),
       [](const Row& r) { return r.scale.time(r.layer.timing.time_ms, Tone::strong); }},
      {numbers("Error"), [](const Row& r) { return figure(r.layer.error, format_error); }},
      {numbers("Min", 10), [](const Row& r) { return r.scale.time(r.layer.timing.min_ms); }},
      {numbers("Max", 11), [](const Row& r) { return r.scale.time(r.layer.timing.max_ms); }},
      {numbers("Share"), [](const Row& r) { return r.scale.share(time_of(r.layer)); }},
      {words("", 8), [](const Row& r) { return r.scale.bar(time_of(r.layer)); }},
      {numbers("Sum", 4), [](const Row& r) { return r.scale.share(r.running_ms, Tone::faint); }},
      {numbers("FLOPs", 6), [](const Row& r) { return figure(r.layer.flops, format_count); }},
      {numbers("GFLOP/s", 2), [](const Row& r) { return rate(r.layer.gflops()); }},
      {numbers("GB/s", 9), [](const Row& r) { return rate(r.layer.gigabytes_per_second()); }},
      {numbers("Ceil.", 1), [](const Row& r) { return ceiling(r.layer, r.scale); }},
      {words("Bound", 1), [](const Row& r) { return Cell{bound(r.layer), Tone::faint}; }},
      {words("Fused with", 12, 24), [](const Row& r) { return Cell{fused_with(r.layer)}; }},
  };
}

LayerColumns memory_columns(const Scale& scale) {
  return {
      {words("Type", 3, 11), [](const Row& r) { return Cell{r.layer.type}; }},
      {words("Output", 2), [](const Row& r) { return Cell{format_shapes(r.layer.shapes)}; }},
      {numbers(std::string(scale.unit())),
       [](const Row& r) { return r.scale.time(r.layer.timing.time_ms, Tone::strong); }},
      {numbers("Share", 4), [](const Row& r) { return r.scale.share(time_of(r.layer)); }},
      {numbers("GB/s", 1), [](const Row& r) { return rate(r.layer.gigabytes_per_second()); }},
      {numbers("Allocated"), [](const Row& r) { return bytes(r.layer.allocated_bytes); }},
      {numbers("Held"), [](const Row& r) { return bytes(r.layer.held_bytes); }},
      {numbers("In use"), [](const Row& r) { return bytes(r.layer.in_use_bytes); }},
      {numbers("Peak"), [](const Row& r) { return bytes(r.layer.peak_bytes); }},
      {numbers("Scratch"), [](const Row& r) { return bytes(r.layer.scratch_bytes); }},
      {numbers("Weights"), [](const Row& r) { return bytes(r.layer.weight_bytes); }},
  };
}

std::string label(const LayerRecord& layer) {
  const size_t count = layer.source_layers.size();
  return fused_with(layer).empty() ? layer.name : fmt::format("{} +{}", layer.name, count - 1);
}

Table layer_table(const Profile& profile, const ReportOptions& options) {
  std::vector<LayerRecord> layers = sorted(
      profile.layers, options.sort == "time" && !has_times(profile) ? "memory" : options.sort);
  double largest_ms = 0;
  for (const LayerRecord& layer : layers) largest_ms = std::max(largest_ms, time_of(layer));
  const Scale scale(largest_ms, profile);

  // An order that ranks nothing has no top.
  const bool ranks = options.sort != "order" && options.sort != "name" && options.sort != "type";
  if (ranks && !options.all_rows && layers.size() > kTopRows + 1) {
    LayerRecord rest{.name = fmt::format("{} more rows", layers.size() - kTopRows),
                     .direction = ""};
    for (size_t i = kTopRows; i < layers.size(); ++i) rest.add(layers[i]);
    layers.resize(kTopRows);
    layers.push_back(rest);
  }

  const LayerColumns columns =
      (options.memory || !has_times(profile) ? memory_columns : speed_columns)(scale);
  const auto is_backward = [](const LayerRecord& layer) { return layer.direction == "backward"; };
  const bool has_backward = std::any_of(profile.layers.begin(), profile.layers.end(), is_backward);
  Table table{layer_names(), words("Pass")};
  for (const LayerColumn& column : columns) table.push_back(column.column);
  double running_ms = 0;
  for (const LayerRecord& layer : layers) {
    running_ms += time_of(layer);
    std::vector<Cell> cells{{label(layer)}, {has_backward ? layer.direction : "", Tone::faint}};
    for (const LayerColumn& column : columns) {
      cells.push_back(column.cell({layer, scale, running_ms}));
    }
    add_row(table, std::move(cells));
  }
  return table;
}

Table type_table(const Profile& profile) {
  const std::vector<TypeSummary> types = summarize_by_type(profile);
  if (types.empty() || (types.size() == 1 && types.front().sum.type.empty())) return {};
  const Scale scale(time_of(types.front().sum), profile);
  Table table{words("Type", 0, 16),  numbers("Rows"),    numbers(std::string(scale.unit())),
              numbers("Share"),      words("", 3),       numbers("FLOPs", 2),
              numbers("GFLOP/s", 1), numbers("GB/s", 2), numbers("Ceil.", 1)};
  for (const auto& [sum, count] : types) {
    add_row(table, {{sum.type.empty() ? "not given" : sum.type},
                    {std::to_string(count)},
                    scale.time(sum.timing.time_ms, Tone::strong),
                    scale.share(time_of(sum)),
                    scale.bar(time_of(sum)),
                    figure(sum.flops, format_count),
                    rate(sum.gflops()),
                    rate(sum.gigabytes_per_second()),
                    ceiling(sum, scale)});
  }
  return table;
}

}  // namespace

std::vector<std::string> sort_keys() {
  std::vector<std::string> names;
  names.reserve(kSortKeys.size());
  for (const SortKey& key : kSortKeys) names.emplace_back(key.name);
  return names;
}

Page report(const Profile& profile, const ReportOptions& options) {
  return {headline(profile), layer_table(profile, options), type_table(profile), details(profile)};
}

Table overview(std::span<const Profile> results) {
  Table table{numbers("#"),           words("Model", 4, 16), words("Engine", 3, 16),
              words("Device", 3, 12), numbers("Batch"),      numbers("Threads"),
              words("Precision"),     numbers("Time"),       numbers("±", 2),
              numbers("Inputs/s"),    numbers("GFLOP/s", 1), numbers("Memory", 2),
              words("Date", 5)};
  const auto whole = [](int64_t count) { return std::to_string(count); };
  const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  for (int64_t number = 0; const Profile& result : results) {
    const SettingsRecord& settings = result.settings;
    const double ms = result.total.timing.time_ms.value_or(result.layers_ms());
    const auto per_ms = [&](std::optional<int64_t> count, double unit) {
      return ms > 0 ? rate(static_cast<double>(count.value_or(0)) / ms / unit) : Cell{};
    };
    add_row(table, {{whole(++number), Tone::faint},
                    {result.model.name},
                    {join({result.engine.name, result.engine.version}, " ")},
                    {join({settings.device, result.machine.architecture}, " ")},
                    figure(settings.batch, whole),
                    figure(settings.threads, whole),
                    {settings.precision},
                    {ms > 0 ? format_time(ms) : "", Tone::strong},
                    figure(result.total.timing.uncertainty, percent),
                    per_ms(settings.batch, 1e-3),
                    per_ms(result.flops(), 1e6),
                    bytes(result.total.planned_bytes),
                    {result.date.substr(0, 10)}});
  }
  return table;
}

std::string to_text(const Profile& profile, const ReportOptions& options,
                    const Terminal& terminal) {
  return to_text(report(profile, options), terminal);
}

std::string to_markdown(const Profile& profile) {
  return to_markdown(report(profile, {.all_rows = true}));
}

std::string to_html(const Profile& profile) { return to_html(report(profile)); }

}  // namespace lamina
