#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "core/error.h"
#include "profile/readers/readers.h"

namespace lamina::readers {

Profile merge_runs(const Results& runs, Timing (*typical)(std::vector<double> times)) {
  Profile result = runs.front();
  const auto same_layer = [](const LayerRecord& a, const LayerRecord& b) {
    return a.name == b.name && a.direction == b.direction;
  };
  for (size_t run = 1; run < runs.size(); ++run) {
    const std::vector<LayerRecord>& rows = runs[run].layers;
    if (!std::equal(rows.begin(), rows.end(), result.layers.begin(), result.layers.end(),
                    same_layer)) {
      fail("run {} has other layers than the first: expected whole runs of one model", run + 1);
    }
  }
  const auto merge = [&](auto timing_of) {
    std::vector<double> times;
    for (const Profile& run : runs) {
      if (const std::optional<double> ms = timing_of(run).time_ms) times.push_back(*ms);
    }
    return times.empty() ? Timing{} : typical(std::move(times));
  };
  result.total.timing = merge([](const Profile& run) { return run.total.timing; });
  for (size_t row = 0; row < result.layers.size(); ++row) {
    result.layers[row].timing = merge([row](const Profile& run) { return run.layers[row].timing; });
  }
  return result;
}

std::string iso_date(std::string_view text) {
  const std::string terminated(text);
  std::tm time{};
  const char* rest = strptime(terminated.c_str(), "%Y-%m-%dT%T", &time);
  if (rest == nullptr) rest = strptime(terminated.c_str(), "%Y-%m-%d %T", &time);
  if (rest == nullptr) return "";
  while (*rest == '.' || (*rest >= '0' && *rest <= '9')) ++rest;
  std::tm zone{};
  const bool has_zone = strptime(rest, "%z", &zone) != nullptr;
  return fmt::format("{:%FT%T}{}", fmt::gmtime(timegm(&time) - zone.tm_gmtoff),
                     has_zone ? "Z" : "");
}

}  // namespace lamina::readers
