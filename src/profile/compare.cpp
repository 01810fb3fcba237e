#include "profile/compare.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/error.h"
#include "profile/alignment.h"

namespace lamina {
namespace {

constexpr size_t kMaxResults = 26;

// No run can see how far another process would differ from it, so these allow for that. They are
// natural logarithms of ratios. A single layer also depends on where its memory happens to lie.
constexpr double kDrift = 0.04;
constexpr double kNoisyDrift = 0.10;
constexpr double kLayerDrift = 0.20;
constexpr double kExposedLayerDrift = 0.35;  // on a noisy machine, or if bound by memory
constexpr double kJitterMs = 0.001;
constexpr size_t kLayersForCommonDrift = 5;

// A time, with what is known of how far to trust it.
struct Estimate {
  double ms = 0;
  double fastest_ms = 0;  // the time itself, where no minimum is given
  std::optional<double> error_ms;
  bool is_memory_bound = false;

  // Neighbours suffer the same noise, so their errors add up in full.
  void add(const Estimate& other) {
    if (other.ms > ms) is_memory_bound = other.is_memory_bound;
    ms += other.ms;
    fastest_ms += other.fastest_ms;
    if (other.error_ms) error_ms = error_ms.value_or(0) + *other.error_ms;
  }
};

Estimate estimate(const Timing& timing, double ms, double resolution_ms) {
  Estimate result{ms, std::min(timing.min_ms.value_or(ms), ms)};
  const auto runs = static_cast<double>(timing.repetitions.value_or(0));
  if (timing.uncertainty) {
    // Interruptions can stretch an interval far upwards, but no time is below the fastest.
    result.error_ms =
        std::min(*timing.uncertainty * ms, timing.min_ms ? ms - result.fastest_ms : ms);
  } else if (timing.min_ms && runs > 1) {
    result.error_ms = 2 * (ms - result.fastest_ms) / std::sqrt(runs);  // the maximum is an outlier
  }
  if (resolution_ms > 0) result.error_ms = result.error_ms.value_or(0) + resolution_ms / 2;
  return result;
}

bool is_scaled(const Profile& result) { return result.total.row_scale.value_or(1) != 1; }

// Scaling spreads a run's interruptions over its rows, which says nothing about the layers.
std::optional<Estimate> estimate_rows(const Profile& result, const std::vector<int64_t>& rows) {
  std::optional<Estimate> sum;
  for (const int64_t place : rows) {
    const LayerRecord& row = result.layers[place];
    const Timing& timing = row.timing;
    if (!timing.time_ms) continue;
    const double ms =
        is_scaled(result) ? timing.median_ms.value_or(*timing.time_ms) : *timing.time_ms;
    Estimate one = estimate(timing, ms, result.total.resolution_ms.value_or(0));
    one.is_memory_bound = row.floor && !row.floor->memory_level.empty();
    sum ? sum->add(one) : void(sum = one);
  }
  return sum;
}

std::optional<Estimate> estimate_total(const Profile& result) {
  const Timing& total = result.total.timing;
  if (!total.time_ms) return std::nullopt;
  if (!is_scaled(result)) return estimate(total, *total.time_ms, 0);
  std::vector<int64_t> rows(result.layers.size());
  std::iota(rows.begin(), rows.end(), 0);
  Estimate sum = estimate_rows(result, rows).value_or(Estimate{});
  const double outside_ms =
      std::max(*total.time_ms - result.layers_ms(), 0.0) / std::max(*result.total.row_scale, 1.0);
  sum.add({outside_ms, outside_ms});
  return sum;
}

// How one time differs from the baseline's, in logarithms.
struct Change {
  double typical;
  std::optional<double> fastest;  // noise only adds time, so a real slowdown shows here too
  std::optional<double> error;
  double jitter;
  bool is_memory_bound;
};

// Compares one result with the baseline.
class Judge {
 public:
  Judge(const Profile& baseline, const Profile& other, std::optional<double> fail_above)
      : limit_(fail_above ? std::log1p(*fail_above) : INFINITY),
        is_noisy_(baseline.total.noisy.value_or(false) || other.total.noisy.value_or(false)) {
    if (baseline.settings.batch > 0 && other.settings.batch > 0) {
      per_input_ = std::log(static_cast<double>(*baseline.settings.batch) /
                            static_cast<double>(*other.settings.batch));
    }
  }

  std::optional<Change> change(const std::optional<Estimate>& from,
                               const std::optional<Estimate>& to) const {
    constexpr double kLeastMs = 1e-9;
    if (!from || !to || from->ms < kLeastMs || to->ms < kLeastMs) return std::nullopt;
    Change result{.typical = std::log(to->ms / from->ms) + per_input_,
                  .jitter = std::log1p(kJitterMs / from->ms),
                  .is_memory_bound = from->is_memory_bound};
    if (has_minimum(*from) && has_minimum(*to)) {
      result.fastest = std::log(to->fastest_ms / from->fastest_ms) + per_input_;
    }
    if (from->error_ms || to->error_ms) {
      result.error =
          std::hypot(from->error_ms.value_or(0) / from->ms, to->error_ms.value_or(0) / to->ms);
    }
    return result;
  }

  Ratio of_total(const Change& change) const { return ratio(change, drift(), 0); }

  Ratio of_layer(const Change& change, double common_drift) const {
    const bool is_exposed = is_noisy_ || change.is_memory_bound;
    return ratio(change, is_exposed ? kExposedLayerDrift : kLayerDrift, common_drift);
  }

 private:
  static bool has_minimum(const Estimate& time) {
    return time.fastest_ms > 0 && time.fastest_ms < time.ms;
  }

  double drift() const { return is_noisy_ ? kNoisyDrift : kDrift; }

  Ratio ratio(const Change& change, double allowance, double common_drift) const {
    const auto exceeds = [&](double slowdown, double error) {
      return slowdown - common_drift > limit_ + std::hypot(error, allowance, change.jitter);
    };
    Ratio result{.value = std::exp(change.typical),
                 .is_regression = exceeds(change.typical, change.error.value_or(0)) &&
                                  (!change.fastest || exceeds(*change.fastest, 0))};
    if (change.error) result.uncertainty = std::hypot(*change.error, drift());
    return result;
  }

  double limit_;
  bool is_noisy_;
  double per_input_ = 0;
};

// What slowed most layers alike is the total's to answer for, and no one layer's.
double common_drift(const std::vector<std::optional<Change>>& changes) {
  std::vector<double> values;
  for (const std::optional<Change>& change : changes) {
    if (change) values.push_back(change->typical);
  }
  if (values.size() < kLayersForCommonDrift) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return std::max(*middle, 0.0);
}

std::optional<double> time_of(const std::optional<Estimate>& time) {
  return time ? std::optional(time->ms) : std::nullopt;
}

void compare_layers(std::vector<LayerGroup>& groups, const std::vector<Profile>& results,
                    size_t other, const Judge& judge) {
  std::vector<std::optional<Change>> changes;
  for (LayerGroup& group : groups) {
    const auto from = estimate_rows(results.front(), group.results.front().rows);
    const auto to = estimate_rows(results[other], group.results[other].rows);
    group.results.front().time_ms = time_of(from);
    group.results[other].time_ms = time_of(to);
    changes.push_back(judge.change(from, to));
  }
  const double drift = common_drift(changes);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (changes[i]) groups[i].results[other].ratio = judge.of_layer(*changes[i], drift);
  }
}

std::set<std::string> directions(const Profile& result) {
  std::set<std::string> names;
  for (const LayerRecord& row : result.layers) names.insert(row.direction);
  return names;
}

// Whole runs, if they are known and are of the same passes. Otherwise the layers that all have.
std::vector<std::optional<Estimate>> totals(const std::vector<Profile>& results,
                                            Comparison& comparison) {
  const bool are_alike = std::all_of(results.begin(), results.end(), [&](const Profile& result) {
    return result.total.timing.time_ms && directions(result) == directions(results.front());
  });
  comparison.total = {.name = are_alike ? "Total" : "Common layers",
                      .results = std::vector<Spent>(results.size())};
  std::vector<Spent>& sums = comparison.total.results;
  for (const LayerGroup& group : comparison.layers) {
    const auto is_absent = [](const Spent& spent) { return spent.rows.empty(); };
    if (!are_alike && std::any_of(group.results.begin(), group.results.end(), is_absent)) continue;
    for (size_t i = 0; i < sums.size(); ++i) {
      const std::vector<int64_t>& rows = group.results[i].rows;
      sums[i].rows.insert(sums[i].rows.end(), rows.begin(), rows.end());
    }
  }
  std::vector<std::optional<Estimate>> times;
  for (size_t i = 0; i < sums.size(); ++i) {
    times.push_back(are_alike ? estimate_total(results[i])
                              : estimate_rows(results[i], sums[i].rows));
    sums[i].time_ms = time_of(times.back());
  }
  return times;
}

void add_notes(Comparison& comparison, const std::vector<Profile>& results) {
  std::vector<std::string>& notes = comparison.notes;
  const auto differs_in_batch = [&](const Profile& result) {
    const std::optional<int64_t> first = results.front().settings.batch;
    return first > 0 && result.settings.batch > 0 && first != result.settings.batch;
  };
  if (std::any_of(results.begin(), results.end(), differs_in_batch)) {
    notes.emplace_back("The batch sizes differ. Times are for a batch, and ratios for one input.");
  }
  const bool has_batches = std::any_of(results.begin(), results.end(), [](const Profile& result) {
    return result.settings.batch > 1;
  });
  for (size_t i = 0; i < results.size(); ++i) {
    const auto note = [&](std::string_view text) {
      notes.push_back(fmt::format("{}: {}", comparison.labels[i], text));
    };
    if (has_batches && !results[i].settings.batch) {
      note("It gives no batch size, so ratios with it are for whole batches.");
    }
    if (results[i].total.noisy.value_or(false)) note("The machine was noisy.");
    if (is_scaled(results[i]))
      note("Times are the plain medians, without the runs' interruptions.");
    for (const std::string& text : results[i].notes) note(text);
  }
}

void add_regressions(Comparison& comparison, const LayerGroup& group) {
  for (size_t i = 1; i < group.results.size(); ++i) {
    const Spent& spent = group.results[i];
    if (!spent.ratio || !spent.ratio->is_regression) continue;
    comparison.regressions.push_back(
        fmt::format("{}{} takes {:.2f} times as long in {}: {}, against {}.", group.name,
                    group.direction == "backward" ? " (backward)" : "", spent.ratio->value,
                    comparison.labels[i], format_time(*spent.time_ms),
                    format_time(*group.results.front().time_ms)));
  }
}

}  // namespace

bool Ratio::is_significant() const {
  return is_regression || (uncertainty && std::abs(std::log(value)) > *uncertainty);
}

Comparison compare(const std::vector<Profile>& results, const CompareOptions& options) {
  if (results.size() < 2 || results.size() > kMaxResults) {
    fail("expected 2 to {} results to compare, got {}", kMaxResults, results.size());
  }
  Comparison comparison{.labels = options.labels,
                        .differences = set_up_differences(results),
                        .layers = align_layers(results),
                        .fail_above = options.fail_above};
  comparison.labels.resize(results.size());
  for (char letter = 'A'; std::string& label : comparison.labels) {
    if (label.empty()) label = letter;
    ++letter;
  }
  const std::vector<std::optional<Estimate>> total = totals(results, comparison);
  for (size_t other = 1; other < results.size(); ++other) {
    const Judge judge(results.front(), results[other], options.fail_above);
    compare_layers(comparison.layers, results, other, judge);
    if (const auto change = judge.change(total.front(), total[other])) {
      comparison.total.results[other].ratio = judge.of_total(*change);
    } else if (options.fail_above) {
      fail("the gate cannot judge {}: it has no time in common with {}", comparison.labels[other],
           comparison.labels.front());
    }
  }
  add_notes(comparison, results);
  add_regressions(comparison, comparison.total);
  for (const LayerGroup& group : comparison.layers) add_regressions(comparison, group);
  return comparison;
}

}  // namespace lamina
