#pragma once

#include <condition_variable>
#include <future>
#include <list>

#include "serve/batch_plan.h"
#include "serve/stopwatch.h"
#include "serve/traffic.h"

namespace lamina::serve {

struct Job {
  std::vector<Tensor> inputs;  // in the model's order, and of its types
  Stages stages;
  NamedTensors outputs;
  bool was_batched = false;
};

// Runs jobs one run at a time, on the thread of the caller that has waited longest. Nobody waits
// for a batch to fill: a batch is what gathered during the run before. Its plan is made in the
// background when jobs first gather, so a quiet server has none.
class Batcher {
 public:
  // Without `batch`, the size of the inputs decides.
  Batcher(const Session& session, std::optional<int64_t> batch)
      : session_(session), batch_size_(batch) {}

  // Returns when all are done, and throws what the first that failed threw.
  void run(std::span<Job> jobs);

  int64_t batch_size(int64_t elements) const;  // for jobs with so many

  const Traffic& traffic() const { return traffic_; }

 private:
  struct Caller {
    size_t unfinished;
    std::exception_ptr error;
    std::condition_variable woken;
  };
  struct Waiting {
    Job* job;
    Caller* caller;
    std::vector<Shape> shapes;
    Stopwatch since;
    std::exception_ptr error;
  };
  using Queue = std::list<Waiting>;

  void lead(std::unique_lock<std::mutex>& lock) noexcept;
  void prepare_batches();
  Queue take_next();
  void execute(Queue& taken) noexcept;
  void run_alone(Waiting& waiting);
  void run_together(Queue& taken);
  std::vector<double> room_for_steps(const std::shared_ptr<const CompiledModel>& model);

  const Session& session_;
  std::optional<int64_t> batch_size_;
  Traffic traffic_;

  std::mutex mutex_;
  Queue queue_;
  bool is_running_ = false;

  // Only the thread that leads touches these.
  std::optional<BatchPlan> batch_;
  std::array<double, 2> fastest_ms_{};  // of a single run and of a batch, lately; 0 at first
  std::map<std::weak_ptr<const CompiledModel>, size_t, std::owner_less<>> step_counts_;
  int64_t runs_ = 0;
  bool has_tried_batches_ = false;
  std::future<std::optional<BatchPlan>> planning_;  // last, so that it ends first
};

}  // namespace lamina::serve
