#include "serve/deepdetect/trainer.h"

#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/training_job.h"

namespace lamina::serve {

Trainer::~Trainer() {
  close();
  wait();
}

std::shared_ptr<TrainingJob> Trainer::start(std::function<void(TrainingJob&)> work) {
  constexpr size_t kMaxUncollected = 64;
  const std::lock_guard lock(mutex_);
  if (is_closed_) throw http::Refusal(503, "the service is stopping");
  if (latest_ && latest_->is_running()) throw training_conflict();
  if (jobs_.size() == kMaxUncollected) jobs_.erase(jobs_.begin());
  latest_ = std::make_shared<TrainingJob>(latest_ ? latest_->id() + 1 : 1, std::move(work));
  return jobs_[latest_->id()] = latest_;
}

bool Trainer::is_running() const {
  const std::lock_guard lock(mutex_);
  return latest_ && latest_->is_running();
}

std::shared_ptr<TrainingJob> Trainer::get(int64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) throw Fault(404, 1003, "there is no such job");
  return found->second;
}

void Trainer::forget(int64_t id) {
  const std::lock_guard lock(mutex_);
  jobs_.erase(id);
}

std::vector<std::pair<int64_t, bool>> Trainer::jobs() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<int64_t, bool>> jobs;
  jobs.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) jobs.emplace_back(id, job->is_running());
  return jobs;
}

void Trainer::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  if (latest_) latest_->stop = true;
}

void Trainer::wait() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<TrainingJob> job = latest_;
  lock.unlock();
  if (job) job->wait();
}

}  // namespace lamina::serve
