#pragma once

#include <condition_variable>
#include <thread>

#include "serve/fields.h"
#include "serve/stopwatch.h"

namespace lamina::serve {

// One run of training, with its measures and their history. Safe to use from several threads.
class TrainingJob {
 public:
  TrainingJob(int64_t id, std::function<void(TrainingJob&)> work);

  int64_t id() const { return id_; }
  std::atomic<bool> stop = false;

  void record(const Json& figures);

  bool is_running() const;
  void wait(std::optional<double> seconds = std::nullopt) const;  // for the end

  struct Report {
    bool is_running = false;
    bool was_stopped = false;
    std::exception_ptr error;
    double seconds = 0;
    Json measure, history;
  };
  Report report(int64_t max_points) const;

 private:
  // When it is full, every second point goes, and so does every second one to come.
  struct Series {
    std::vector<double> points;
    int64_t seen = 0;
    int64_t stride = 1;
  };

  int64_t id_;
  Stopwatch watch_;
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  std::optional<double> seconds_;  // once it has ended
  bool was_stopped_ = false;
  std::exception_ptr error_;
  Json measure_ = Json::object();
  std::map<std::string, Series> history_;
  std::jthread thread_;  // last, so that it ends first
};

inline constexpr int64_t kMaxHistoryPoints = 10000;

}  // namespace lamina::serve
