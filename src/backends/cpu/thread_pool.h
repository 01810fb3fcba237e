#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace lamina::cpu {

// Workers spin briefly between the steps of a run, and sleep when none comes. None is pinned.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // counts the caller
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(job, worker) for each job in [0, jobs), with denormals flushed to zero. Worker w
  // starts on the w-th share of the jobs, so that consecutive layers find their pixels in the same
  // core's cache, then helps the others. A caller that finds the pool busy does all jobs itself.
  template <class Body>
  void run(int64_t jobs, const Body& body) {
    dispatch(jobs, &body, [](const void* erased, int64_t job, int worker) {
      (*static_cast<const Body*>(erased))(job, worker);
    });
  }

  // Calls body(begin, end) on pieces of [0, count), each of about `grain` items or more.
  template <class Body>
  void run_ranges(int64_t count, int64_t grain, const Body& body) {
    constexpr int64_t kPiecesPerThread = 4;
    const int64_t most = threads() == 1 ? 1 : threads() * kPiecesPerThread;
    int64_t pieces = std::min(most, 1 + count / (grain + 1));
    if (pieces > threads()) pieces -= pieces % threads();
    run(pieces,
        [&](int64_t piece, int) { body(count * piece / pieces, count * (piece + 1) / pieces); });
  }

 private:
  using Call = void (*)(const void* body, int64_t job, int worker);
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void dispatch(int64_t jobs, const void* body, Call call);
  void work(int worker);
  void serve(int worker);
  uint32_t wait_for_change(uint32_t seen);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  int generation_;  // a forked child has none of the workers
  std::atomic<bool> busy_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  alignas(64) std::atomic<uint32_t> epoch_ = 0;  // odd while workers may join
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> active_ = 0;
};

}  // namespace lamina::cpu
