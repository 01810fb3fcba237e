#include "http/workers.h"

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

namespace lamina::http {
namespace {

class Workers {
 public:
  Workers(int threads, size_t capacity, std::function<Response(const Request&)> answer)
      : max_threads_(threads), capacity_(capacity), answer_(std::move(answer)) {}

  void add(Request request, const Reply& reply) {
    std::unique_lock lock(mutex_);
    if (queue_.size() >= capacity_ + woken_) throw Refusal(503, "the server is busy");
    if (idle_.empty() && workers_.size() < max_threads_) start_worker();
    queue_.emplace_back(std::move(request), reply);
    if (idle_.empty()) return;
    // The worker that ran last has the warmest cache, and the others' memory stays untouched.
    Worker& worker = *idle_.back();
    idle_.pop_back();
    worker.is_wanted = true;
    ++woken_;
    lock.unlock();
    worker.wanted.notify_one();
  }

 private:
  struct Worker {
    bool is_wanted = false;
    std::condition_variable_any wanted;
    std::jthread thread;  // last, so that it ends first
  };

  void start_worker() {
    idle_.reserve(max_threads_);
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread =
          std::jthread([this, &worker](const std::stop_token& stop) { work(worker, stop); });
    } catch (const std::exception& error) {
      workers_.pop_back();
      throw Refusal(503, std::string("cannot start a thread: ") + error.what());
    }
    idle_.push_back(&worker);
  }

  void work(Worker& self, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (self.wanted.wait(lock, stop, [&] { return self.is_wanted; })) {
      self.is_wanted = false;
      --woken_;
      while (!queue_.empty() && !stop.stop_requested()) {
        auto [request, reply] = std::move(queue_.front());
        queue_.pop_front();
        lock.unlock();
        respond(std::move(request), reply);
        lock.lock();
      }
      idle_.push_back(&self);
    }
  }

  // Takes the request over, so that its body is freed outside the lock.
  void respond(Request request, const Reply& reply) const {  // NOLINT(performance-*)
    try {
      reply.send(answer_(request));
    } catch (const std::exception&) {
      reply.refuse(std::current_exception());
    }
  }

  size_t max_threads_;
  size_t capacity_;
  std::function<Response(const Request&)> answer_;
  std::mutex mutex_;
  std::deque<std::pair<Request, Reply>> queue_;
  size_t woken_ = 0;  // workers on their way to the queue
  std::vector<Worker*> idle_;
  std::list<Worker> workers_;  // last, so that they end first
};

}  // namespace

Handler on_workers(int threads, size_t queue, std::function<Response(const Request&)> answer) {
  return [workers = std::make_shared<Workers>(threads, queue, std::move(answer))](
             Request request, const Reply& reply) { workers->add(std::move(request), reply); };
}

}  // namespace lamina::http
