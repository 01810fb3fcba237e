#include "http/workers.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace lamina::http {
namespace {

class Workers {
 public:
  Workers(int threads, size_t capacity, std::function<Response(const Request&)> answer)
      : capacity_(capacity), answer_(std::move(answer)) {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  void add(Request request, const Reply& reply) {
    {
      const std::lock_guard lock(mutex_);
      if (queue_.size() >= capacity_) throw Refusal(503, "the server is busy");
      queue_.emplace_back(std::move(request), reply);
    }
    added_.notify_one();
  }

 private:
  void work(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      added_.wait(lock, stop, [this] { return !queue_.empty(); });
      if (stop.stop_requested()) return;
      const auto [request, reply] = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      try {
        reply.send(answer_(request));
      } catch (const std::exception&) {
        reply.refuse(std::current_exception());
      }
    }
  }

  size_t capacity_;
  std::function<Response(const Request&)> answer_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::pair<Request, Reply>> queue_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace

Handler on_workers(int threads, size_t queue, std::function<Response(const Request&)> answer) {
  return [workers = std::make_shared<Workers>(threads, queue, std::move(answer))](
             Request request, const Reply& reply) { workers->add(std::move(request), reply); };
}

}  // namespace lamina::http
