#include "profile/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"

namespace lamina {
namespace {

constexpr double kWarmUpMs = 200;
constexpr size_t kMaxWarmUpRuns = 200;
constexpr double kMinMs = 1000;
constexpr double kMaxMs = 5000;
constexpr size_t kMinRuns = 3;
constexpr size_t kMaxRuns = 2000;
constexpr size_t kMaxSamples = size_t{1} << 26;
constexpr size_t kRunsForInterval = 6;  // fewer bound no median with 95% confidence
constexpr double kMaxScale = 1e6;

// All relative to the median.
constexpr double kSteadyUncertainty = 0.005;
constexpr double kNoisyUncertainty = 0.02;
constexpr double kNoisyQuartileRange = 0.1;
constexpr double kSumTolerance = 0.018;  // leaves room within the 2% that rows must add up to

using Samples = std::vector<double>;

double sum_of(const Samples& samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0);
}

// At least one sample, in ascending order.
class Distribution {
 public:
  explicit Distribution(Samples samples) : sorted_(std::move(samples)) {
    std::sort(sorted_.begin(), sorted_.end());
  }

  double quantile(double fraction) const {
    const double place = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(sorted_.size() - 1);
    const auto below = static_cast<size_t>(place);
    const size_t above = std::min(below + 1, sorted_.size() - 1);
    return std::lerp(sorted_[below], sorted_[above], place - static_cast<double>(below));
  }
  double median() const { return quantile(0.5); }

  // The highest peak of a Gaussian density, found as Collective Knowledge does: with two zeros
  // added, half the deviation for a width, and at 100 points. Many samples are thinned out first.
  double likeliest() const {
    constexpr int kPoints = 100;
    constexpr size_t kMaxTerms = 200;
    if (sorted_.front() == sorted_.back()) return sorted_.front();
    const auto count = static_cast<double>(sorted_.size());
    const double mean = sum_of(sorted_) / (count + 2);
    double squares = 2 * mean * mean;
    for (const double ms : sorted_) squares += (ms - mean) * (ms - mean);
    const double width = std::sqrt(squares / (count + 1)) / 2;
    const auto bell = [&](double distance) { return std::exp(-std::pow(distance / width, 2) / 2); };
    Samples terms(std::min(sorted_.size(), kMaxTerms));
    const auto term_count = static_cast<double>(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = quantile(i / (term_count - 1));

    std::pair<double, double> best{0, sorted_.front()};  // density and time
    for (int point = 0; point < kPoints; ++point) {
      const double ms = std::lerp(sorted_.front(), sorted_.back(), point / (kPoints - 1.0));
      double density = 2 * bell(ms);
      for (const double term : terms) density += count / term_count * bell(ms - term);
      if (density > best.first) best = {density, ms};
    }
    return best.second;
  }

  Timing timing() const {
    return {median(), median(), sorted_.front(), sorted_.back(), std::ssize(sorted_), likeliest()};
  }

 private:
  Samples sorted_;
};

// Half the width of the median's 95% interval, from ranks. That takes runs to be independent, so a
// drift from the first half of them to the second counts in its place if it is larger.
std::optional<double> uncertainty(const Samples& times) {
  if (times.size() < kRunsForInterval) return std::nullopt;
  const Distribution all(times);
  if (all.median() <= 0) return std::nullopt;
  const double reach = 0.98 / std::sqrt(static_cast<double>(times.size()));
  const double interval = all.quantile(0.5 + reach) - all.quantile(0.5 - reach);
  const auto middle = times.begin() + std::ssize(times) / 2;
  const double drift = Distribution(Samples(times.begin(), middle)).median() -
                       Distribution(Samples(middle, times.end())).median();
  return std::max(interval, std::abs(drift)) / 2 / all.median();
}

double scaled_median(const Timing& row, double scale) {
  return std::clamp(*row.median_ms * scale, *row.min_ms, *row.max_ms);
}

// An interruption lands on a different row in each run. The rows' medians then leave it out, while
// the median run includes it. If they fall short so, this finds the one factor that makes them add
// up, with no row beyond its own samples. A higher quantile would instead blame the unlucky rows.
double scale_that_adds_up(const std::vector<Timing>& rows, double target_ms) {
  const auto sum_at = [&](double scale) {
    double sum = 0;
    for (const Timing& row : rows) sum += scaled_median(row, scale);
    return sum;
  };
  if (std::abs(sum_at(1) - target_ms) <= kSumTolerance * target_ms) return 1;
  double low = 0;
  double high = kMaxScale;
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    (sum_at(middle) < target_ms ? low : high) = middle;
  }
  return high;
}

class Sampler {
 public:
  Sampler(const TimedRun& run, const RowSteps& rows)
      : run_(run), rows_(rows), row_ms_(rows.size()) {
    for (const auto& steps : rows) step_ms_.resize(step_ms_.size() + steps.size());
  }

  void warm_up() {
    double ms = 0;
    for (size_t i = 0; i < kMaxWarmUpRuns && ms < kWarmUpMs; ++i) ms += run_(step_ms_);
  }

  // The two kinds of run take turns to go first, so that neither gains from its place.
  void sample() {
    const bool profiled_first = count() % 2 == 0;
    if (!profiled_first) unprofiled_ms_.push_back(run_({}));
    wall_ms_.push_back(run_(step_ms_));
    if (profiled_first) unprofiled_ms_.push_back(run_({}));
    elapsed_ms_ += wall_ms_.back() + unprofiled_ms_.back();
    double& sum = sum_ms_.emplace_back();
    for (size_t row = 0; row < rows_.size(); ++row) {
      double& ms = row_ms_[row].emplace_back();
      for (const size_t step : rows_[row]) ms += step_ms_[step];
      sum += ms;
    }
  }

  size_t count() const { return wall_ms_.size(); }

  bool has_enough() const {
    if (count() < kMinRuns || elapsed_ms_ < kMinMs) return false;
    return elapsed_ms_ >= kMaxMs || uncertainty(wall_ms_).value_or(1) <= kSteadyUncertainty;
  }

  Measurement finish() && {
    std::vector<Timing> rows;
    rows.reserve(row_ms_.size());
    for (Samples& samples : row_ms_) rows.push_back(summarize(std::move(samples)));
    // The aim is the steps' own sum. Time that a run spends outside its steps stays a visible gap.
    const double scale = scale_that_adds_up(rows, Distribution(sum_ms_).median());
    const Distribution wall(wall_ms_);
    Measurement result{.total = {.timing = summarize(wall_ms_),
                                 .unprofiled_ms = Distribution(unprofiled_ms_).median(),
                                 .row_scale = scale}};
    if (count() >= kMinRuns) {
      const double quartile_range = wall.quantile(0.75) - wall.quantile(0.25);
      result.total.noisy = result.total.timing.uncertainty.value_or(0) > kNoisyUncertainty ||
                           quartile_range > kNoisyQuartileRange * wall.median();
    }
    for (Timing& row : rows) row.time_ms = scaled_median(row, scale);
    result.rows = std::move(rows);
    return result;
  }

 private:
  const TimedRun& run_;
  const RowSteps& rows_;
  Samples step_ms_;  // of the last run
  // The rest have a sample for each run.
  std::vector<Samples> row_ms_;
  Samples sum_ms_;
  Samples wall_ms_;
  Samples unprofiled_ms_;
  double elapsed_ms_ = 0;
};

}  // namespace

Timing summarize(std::vector<double> times) {
  const std::optional<double> half_interval = uncertainty(times);
  Timing timing = Distribution(std::move(times)).timing();
  timing.uncertainty = half_interval;
  return timing;
}

Timing summarize_by_mean(std::vector<double> times) {
  if (times.size() == 1) return {.time_ms = times.front(), .repetitions = 1};
  const double mean = sum_of(times) / static_cast<double>(times.size());
  Timing timing = summarize(std::move(times));
  timing.time_ms = std::clamp(mean, *timing.min_ms, *timing.max_ms);
  return timing;
}

Timing summarize_over(size_t runs, std::vector<double> times) {
  if (times.size() == runs) return summarize_by_mean(std::move(times));
  return {.time_ms = sum_of(times) / static_cast<double>(runs),
          .repetitions = static_cast<int64_t>(runs)};
}

Measurement measure(const TimedRun& run, const RowSteps& rows, std::optional<int64_t> runs) {
  const size_t capacity = std::max(kMaxSamples / (rows.size() + 3), kMinRuns);
  if (runs && (*runs < 1 || static_cast<size_t>(*runs) > capacity)) {
    fail("expected 1 to {} runs for a profile of {} rows, got {}", capacity, rows.size(), *runs);
  }
  const size_t limit = runs ? static_cast<size_t>(*runs) : std::min(kMaxRuns, capacity);
  Sampler sampler(run, rows);
  sampler.warm_up();
  while (sampler.count() < limit && (runs || !sampler.has_enough())) sampler.sample();
  return std::move(sampler).finish();
}

}  // namespace lamina
