#include "profile/record.h"

#include <algorithm>
#include <map>

namespace lamina {
namespace {

template <class T>
void accumulate(std::optional<T>& sum, const std::optional<T>& value) {
  if (value) sum = sum.value_or(0) + *value;
}

std::optional<double> billions_per_second(std::optional<int64_t> count, const Timing& timing) {
  const double ms = timing.time_ms.value_or(0);
  if (!count || ms <= 0) return std::nullopt;
  return static_cast<double>(*count) / ms / 1e6;
}

}  // namespace

std::optional<double> LayerRecord::gflops() const { return billions_per_second(flops, timing); }

std::optional<double> LayerRecord::gigabytes_per_second() const {
  return billions_per_second(traffic_bytes, timing);
}

std::optional<double> LayerRecord::ceiling_share() const {
  const double ms = timing.time_ms.value_or(0);
  if (!floor || ms <= 0) return std::nullopt;
  return floor->time_ms / ms;
}

void LayerRecord::add(const LayerRecord& other) {
  accumulate(timing.time_ms, other.timing.time_ms);
  accumulate(flops, other.flops);
  accumulate(traffic_bytes, other.traffic_bytes);
  accumulate(allocated_bytes, other.allocated_bytes);
  accumulate(held_bytes, other.held_bytes);
  accumulate(weight_bytes, other.weight_bytes);
  if (other.floor) floor = Floor{(floor ? floor->time_ms : 0) + other.floor->time_ms};
}

double Profile::layers_ms() const {
  double sum = 0;
  for (const LayerRecord& layer : layers) sum += layer.timing.time_ms.value_or(0);
  return sum;
}

std::optional<int64_t> Profile::flops() const {
  std::optional<int64_t> sum;
  for (const LayerRecord& layer : layers) accumulate(sum, layer.flops);
  return sum;
}

std::vector<TypeSummary> summarize_by_type(const Profile& profile) {
  std::map<std::string, size_t> places;
  std::vector<TypeSummary> types;
  for (const LayerRecord& layer : profile.layers) {
    const auto [place, is_new] = places.emplace(layer.type, types.size());
    if (is_new) types.emplace_back().sum.type = layer.type;
    auto& [sum, count] = types[place->second];
    ++count;
    sum.add(layer);
  }
  std::stable_sort(types.begin(), types.end(), [](const TypeSummary& a, const TypeSummary& b) {
    return a.sum.timing.time_ms > b.sum.timing.time_ms;
  });
  return types;
}

}  // namespace lamina
