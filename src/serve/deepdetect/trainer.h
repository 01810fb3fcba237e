#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace lamina::serve {

class TrainingJob;

// A service's training jobs, of which one runs at a time. Safe to use from several threads.
class Trainer {
 public:
  Trainer() = default;
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  // Runs `work` on a thread of its own. Throws if a job is running, or after `close`.
  std::shared_ptr<TrainingJob> start(std::function<void(TrainingJob&)> work);

  bool is_running() const;
  std::shared_ptr<TrainingJob> get(int64_t id) const;  // or throws, with 404
  void forget(int64_t id);
  std::vector<std::pair<int64_t, bool>> jobs() const;  // each one's id, and whether it runs

  void close();  // asks the job to stop, and lets no other start
  void wait();

 private:
  mutable std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<TrainingJob>> jobs_;
  std::shared_ptr<TrainingJob> latest_;
  bool is_closed_ = false;
};

}  // namespace lamina::serve
