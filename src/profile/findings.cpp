#include "profile/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "profile/text.h"

namespace lamina {
namespace {

constexpr double kFarFromCeiling = 0.5;
constexpr double kWorthALook = 0.01;     // a row's share of the time
constexpr double kWorthAFinding = 0.03;  // a gain's share of the time
constexpr size_t kNamedRows = 3;
constexpr size_t kNameWidth = 48;

struct Weighted {
  const LayerRecord* row;
  double ms;
};

// The rows to which `weigh` gives some time, the weightiest first.
class Selection {
 public:
  template <class Weigh>
  Selection(const Profile& profile, Weigh weigh) : whole_ms_(profile.layers_ms()) {
    for (const LayerRecord& row : profile.layers) {
      const double ms = weigh(row, row.timing.time_ms.value_or(0));
      if (ms > 0) rows_.push_back({&row, ms});
    }
    std::stable_sort(rows_.begin(), rows_.end(), [](auto& a, auto& b) { return a.ms > b.ms; });
  }

  // Keeps the fewest rows that make up this share of the whole.
  void cut_at(double share) {
    size_t count = 0;
    for (double sum = 0; count < rows_.size() && sum < share * whole_ms_;) sum += rows_[count++].ms;
    rows_.resize(count);
  }

  int64_t size() const { return std::ssize(rows_); }
  bool matters() const { return !rows_.empty() && ms() >= kWorthAFinding * whole_ms_; }

  double ms() const {
    double sum = 0;
    for (const Weighted& row : rows_) sum += row.ms;
    return sum;
  }

  std::string amount() const {
    return fmt::format("{} ({:.0f}%)", format_time(ms()), 100 * ms() / whole_ms_);
  }

  std::string names() const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::min(rows_.size(), kNamedRows); ++i) {
      parts.push_back(name_of(*rows_[i].row));
    }
    const size_t rest = rows_.size() - parts.size();
    return join(parts) + (rest > 0 ? fmt::format(" and {} more", rest) : "");
  }

  std::vector<int64_t> indices() const {
    std::vector<int64_t> result;
    result.reserve(rows_.size());
    for (const Weighted& row : rows_) result.push_back(row.row->index);
    return result;
  }

  static std::string name_of(const LayerRecord& row) {
    return shorten(printable(row.name), kNameWidth) +
           (row.direction == "backward" ? " (backward)" : "");
  }

 private:
  double whole_ms_;
  std::vector<Weighted> rows_;
};

std::optional<Finding> headroom(const Profile& profile) {
  const double whole_ms = profile.layers_ms();
  // A scaled time includes interruptions, which no kernel can be blamed for.
  const Selection far(profile, [&](const LayerRecord& row, double ms) {
    const double plain_ms = std::min(ms, row.timing.median_ms.value_or(ms));
    const bool is_far = row.floor && row.floor->time_ms < kFarFromCeiling * plain_ms;
    return is_far && ms >= kWorthALook * whole_ms ? plain_ms - row.floor->time_ms : 0;
  });
  if (!far.matters()) return std::nullopt;
  return Finding{"headroom",
                 fmt::format("Under half of their ceiling: {}. Reaching it would save {}.",
                             far.names(), far.amount()),
                 far.indices(), far.ms()};
}

std::optional<Finding> waiting_for_weights(const Profile& profile) {
  const Selection waiting(profile, [](const LayerRecord& row, double ms) {
    const bool is_bound = row.floor && !row.floor->memory_level.empty();
    const bool by_weights = row.weight_bytes.value_or(0) > row.traffic_bytes.value_or(0) / 4 * 3;
    return is_bound && by_weights ? std::min(ms, row.floor->time_ms) / 2 : 0;
  });
  if (!waiting.matters()) return std::nullopt;
  return Finding{
      "memory-bound",
      fmt::format("Bound by reading their weights: {}. Weights of half the size, or twice "
                  "the batch, would save up to {}.",
                  waiting.names(), waiting.amount()),
      waiting.indices(), waiting.ms()};
}

std::optional<Finding> movement(const Profile& profile) {
  constexpr std::array kTypes{"Copy",         "Transfer",      "Reformat",  "Reorder",
                              "ReorderInput", "ReorderOutput", "Transpose", "Concat",
                              "ConcatV2",     "CONCATENATION"};
  const Selection moving(profile, [&](const LayerRecord& row, double ms) {
    return std::find(kTypes.begin(), kTypes.end(), row.type) != kTypes.end() ? ms : 0;
  });
  if (!moving.matters()) return std::nullopt;
  return Finding{"movement",
                 fmt::format("Only moving data: {}. Doing without would save {}.", moving.names(),
                             moving.amount()),
                 moving.indices(), moving.ms()};
}

std::optional<Finding> concentration(const Profile& profile) {
  Selection top(profile, [](const LayerRecord&, double ms) { return ms; });
  top.cut_at(0.5);
  if (!top.matters() || 4 * top.size() > std::ssize(profile.layers)) return std::nullopt;
  return Finding{"concentration",
                 fmt::format("Half of the time is in {} of {}: {}.", plural(top.size(), "row"),
                             profile.layers.size(), top.names()),
                 top.indices()};
}

// Another tool's peak may be that of one layer's own allocations.
std::optional<Finding> peak_memory(const Profile& profile) {
  const auto peak = std::max_element(profile.layers.begin(), profile.layers.end(),
                                     [](auto& a, auto& b) { return a.peak_bytes < b.peak_bytes; });
  if (profile.tensors.empty() || peak == profile.layers.end() || !peak->peak_bytes) {
    return std::nullopt;
  }
  return Finding{"peak-memory",
                 fmt::format("Activations, outputs and scratch peak at {} during {}.",
                             format_bytes(*peak->peak_bytes), Selection::name_of(*peak)),
                 {peak->index}};
}

}  // namespace

std::vector<Finding> findings(const Profile& profile) {
  std::vector<Finding> result;
  for (const auto find : {headroom, waiting_for_weights, movement, concentration, peak_memory}) {
    if (std::optional<Finding> finding = find(profile)) result.push_back(std::move(*finding));
  }
  std::stable_sort(result.begin(), result.end(),
                   [](const Finding& a, const Finding& b) { return a.gain_ms > b.gain_ms; });
  return result;
}

}  // namespace lamina
