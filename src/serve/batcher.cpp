#include "serve/batcher.h"

#include "image/batch.h"

namespace lamina::serve {
namespace {

// Follows a faster time at once and a slower one by degrees, since most of those are disturbances.
void note_time(double& fastest_ms, double ms) {
  constexpr double kDrift = 1.02;
  fastest_ms = fastest_ms == 0 ? ms : std::min(ms, fastest_ms * kDrift);
}

void name_outputs(const Plan& plan, std::vector<Tensor> results, Job& job) {
  job.outputs.clear();
  for (size_t index = 0; index < results.size(); ++index) {
    job.outputs.emplace_back(plan.results()[index].name, std::move(results[index]));
  }
}

}  // namespace

int64_t Batcher::batch_size(int64_t elements) const {
  return batch_size_.value_or(useful_batch(elements));
}

void Batcher::run(std::span<Job> jobs) {
  Caller self{jobs.size()};
  Queue own;
  for (Job& job : jobs) own.push_back({&job, &self, shapes_of(job.inputs)});
  std::unique_lock lock(mutex_);
  queue_.splice(queue_.end(), own);
  while (self.unfinished > 0) {
    if (!is_running_ && queue_.front().caller == &self) {
      lead(lock);
    } else {
      self.woken.wait(lock);
    }
  }
  if (self.error) std::rethrow_exception(self.error);
}

void Batcher::lead(std::unique_lock<std::mutex>& lock) noexcept {
  is_running_ = true;
  try {
    prepare_batches();
  } catch (const std::exception&) {
    has_tried_batches_ = false;  // there was no thread or no memory for it this time
  }
  Queue taken = take_next();
  lock.unlock();
  execute(taken);
  lock.lock();
  is_running_ = false;
  if (!queue_.empty()) queue_.front().caller->woken.notify_one();
  for (const Waiting& done : taken) {
    Caller& caller = *done.caller;
    if (!caller.error) caller.error = done.error;
    if (--caller.unfinished == 0) caller.woken.notify_one();
  }
}

void Batcher::prepare_batches() {
  if (planning_.valid() &&
      planning_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    batch_ = planning_.get();
  }
  if (has_tried_batches_) return;
  const Waiting& first = queue_.front();
  int64_t elements = 0;
  for (const Tensor& input : first.job->inputs) {
    if (input.shape().empty() || input.shape()[0] != 1) return;
    elements += input.size();
  }
  constexpr int64_t kCrowd = 4;
  const int64_t size = batch_size(elements);
  if (size < 2 ||
      std::ranges::count(queue_, first.shapes, &Waiting::shapes) < std::min(size, kCrowd))
    return;
  has_tried_batches_ = true;
  planning_ =
      std::async(std::launch::async, plan_batch, std::cref(session_), first.job->inputs, size);
}

// A batch costs the same however full it is, so a few jobs may be done sooner one by one.
Batcher::Queue Batcher::take_next() {
  int64_t count = 1;
  if (batch_ && queue_.front().shapes == batch_->shapes) {
    const int64_t alike = std::ranges::count(queue_, batch_->shapes, &Waiting::shapes);
    const auto [single_ms, batch_ms] = fastest_ms_;
    if (alike >= batch_->size || alike * single_ms > batch_ms)
      count = std::min(alike, batch_->size);
  }
  Queue taken;
  for (auto next = queue_.begin(); std::ssize(taken) < count;) {
    const auto at = next++;
    if (taken.empty() || at->shapes == taken.front().shapes) taken.splice(taken.end(), queue_, at);
  }
  return taken;
}

// After a batch fails its jobs run alone, so that an error goes to the one that causes it.
void Batcher::execute(Queue& taken) noexcept {
  for (Waiting& waiting : taken) waiting.job->stages.queue_ms = waiting.since.ms();
  try {
    if (taken.size() > 1) return run_together(taken);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  for (Waiting& waiting : taken) {
    try {
      run_alone(waiting);
    } catch (const std::exception&) {
      waiting.error = std::current_exception();
    }
  }
}

void Batcher::run_alone(Waiting& waiting) {
  Job& job = *waiting.job;
  const auto model = session_.load(waiting.shapes);
  std::vector<double> step_ms = room_for_steps(model);
  const Stopwatch watch;
  name_outputs(model->plan, model->plan.run(job.inputs, step_ms), job);
  job.stages.run_ms = watch.ms();
  if (!batch_ || waiting.shapes == batch_->shapes) note_time(fastest_ms_[0], job.stages.run_ms);
  traffic_.add(model, false, std::move(step_ms), {&job.stages, 1});
}

void Batcher::run_together(Queue& taken) {
  std::vector<std::vector<Tensor>> sets;
  for (const Waiting& waiting : taken) sets.push_back(waiting.job->inputs);
  std::vector<double> step_ms = room_for_steps(batch_->model);
  const Stopwatch watch;
  std::vector<std::vector<Tensor>> results = batch_->run(sets, step_ms);
  const double ms = watch.ms();
  note_time(fastest_ms_[1], ms);
  std::vector<Stages> stages;
  for (const Waiting& waiting : taken) {
    Job& job = *waiting.job;
    name_outputs(batch_->model->plan, std::move(results[stages.size()]), job);
    job.was_batched = true;
    job.stages.run_ms = ms;
    stages.push_back(job.stages);
  }
  traffic_.add(batch_->model, true, std::move(step_ms), stages);
}

// Timing steps costs a CPU nothing, but makes a GPU run them one at a time.
std::vector<double> Batcher::room_for_steps(const std::shared_ptr<const CompiledModel>& model) {
  constexpr int64_t kRunsPerTimedRun = 31;
  auto known = step_counts_.find(model);
  const bool is_new = known == step_counts_.end();
  if (is_new) {
    std::erase_if(step_counts_, [](const auto& entry) { return entry.first.expired(); });
    known = step_counts_.emplace(model, model->plan.steps().size()).first;
  }
  const bool is_timed =
      is_new || !session_.backend().traits().remote || ++runs_ % kRunsPerTimedRun == 0;
  return std::vector<double>(is_timed ? known->second : 0);
}

}  // namespace lamina::serve
