#pragma once

#include <condition_variable>
#include <mutex>

namespace lamina::serve {

// A lock that several may hold at once. It bounds the memory and the cores that decoding takes.
class Turns {
 public:
  explicit Turns(int count) : count_(count), free_(count) {}

  int count() const { return count_; }

  void lock() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_ > 0; });
    --free_;
  }

  void unlock() {
    const std::lock_guard lock(mutex_);
    ++free_;
    freed_.notify_one();
  }

 private:
  int count_;
  int free_;
  std::mutex mutex_;
  std::condition_variable freed_;
};

}  // namespace lamina::serve
