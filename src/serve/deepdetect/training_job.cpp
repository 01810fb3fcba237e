#include "serve/deepdetect/training_job.h"

#include "core/math.h"

namespace lamina::serve {
namespace {

std::vector<double> every(int64_t stride, const std::vector<double>& points) {
  std::vector<double> kept;
  for (size_t index = 0; index < points.size(); index += stride) kept.push_back(points[index]);
  return kept;
}

}  // namespace

TrainingJob::TrainingJob(int64_t id, std::function<void(TrainingJob&)> work)
    : id_(id), thread_([this, run = std::move(work)] {
        std::exception_ptr error;
        try {
          run(*this);
        } catch (const std::exception&) {
          error = std::current_exception();
        }
        const std::lock_guard lock(mutex_);
        error_ = error;
        was_stopped_ = stop;
        seconds_ = watch_.ms() / 1000;
        ended_.notify_all();
      }) {}

void TrainingJob::record(const Json& figures) {
  const std::lock_guard lock(mutex_);
  measure_.update(figures);
  for (const auto& [name, value] : figures.items()) {
    if (!value.is_number()) continue;
    Series& series = history_[name + "_hist"];
    if (series.seen++ % series.stride != 0) continue;
    series.points.push_back(value.get<double>());
    if (std::ssize(series.points) <= kMaxHistoryPoints) continue;
    series.points = every(2, series.points);
    series.stride *= 2;
  }
}

bool TrainingJob::is_running() const {
  const std::lock_guard lock(mutex_);
  return !seconds_;
}

void TrainingJob::wait(std::optional<double> seconds) const {
  std::unique_lock lock(mutex_);
  const auto has_ended = [this] { return seconds_.has_value(); };
  if (!seconds) return ended_.wait(lock, has_ended);
  ended_.wait_for(lock, std::chrono::duration<double>(*seconds), has_ended);
}

TrainingJob::Report TrainingJob::report(int64_t max_points) const {
  const std::lock_guard lock(mutex_);
  Report report{!seconds_, was_stopped_,  error_, seconds_.value_or(watch_.ms() / 1000),
                measure_,  Json::object()};
  for (const auto& [name, series] : history_) {
    report.history[name] = every(ceil_div(std::ssize(series.points), max_points), series.points);
  }
  return report;
}

}  // namespace lamina::serve
