#include "backends/cpu/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <system_error>
#include <utility>

#include "core/error.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lamina::cpu {
namespace {

#ifdef __x86_64__
constexpr uint64_t kFlushDenormals = 0x8040;
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void relax() { _mm_pause(); }
#else
constexpr uint64_t kFlushDenormals = 1 << 24;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#endif

// Denormals cost some CPUs a hundred cycles each, and trained weights do hold them.
class DenormalsFlushed {
 public:
  DenormalsFlushed() { set_float_mode(saved_ | kFlushDenormals); }
  DenormalsFlushed(const DenormalsFlushed&) = delete;
  DenormalsFlushed& operator=(const DenormalsFlushed&) = delete;
  ~DenormalsFlushed() { set_float_mode(saved_); }

 private:
  uint64_t saved_ = float_mode();
};

// Counts the forks between the first pool's process and this one.
int generation() {
  static std::atomic<int> forks = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

// Spins until `done`, for a millisecond at most. It yields now and then, in case the thread that
// it waits for needs this core.
template <class Done>
bool spin_until(const Done& done) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(1);
  while (Clock::now() < deadline) {
    for (int spin = 0; spin < 512; ++spin) {
      if (done()) return true;
      relax();
    }
    std::this_thread::yield();
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads), generation_(generation()) {
  try {
    for (int worker = 1; worker < threads; ++worker) {
      workers_.emplace_back([this, worker] { serve(worker); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  if (generation() != generation_) {
    // The handles name threads of the parent, so even detaching them would corrupt this process.
    for (std::thread& worker : workers_) new (&worker) std::thread();
    return;
  }
  stopping_ = true;
  epoch_ += 2;
  epoch_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::dispatch(int64_t jobs, const void* body, Call call) {
  const DenormalsFlushed flushed;
  if (jobs <= 1 || workers_.empty() || generation() != generation_ || busy_.exchange(true)) {
    for (int64_t job = 0; job < jobs; ++job) call(body, job, 0);
    return;
  }
  for (int worker = 0; worker < threads(); ++worker) {
    shares_[worker].next.store(jobs * worker / threads(), std::memory_order_relaxed);
    shares_[worker].end = jobs * (worker + 1) / threads();
  }
  body_ = body;
  call_ = call;
  ++epoch_;
  epoch_.notify_all();
  work(0);
  ++epoch_;
  while (!spin_until([&] { return active_ == 0; })) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.store(false, std::memory_order_relaxed);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::work(int worker) {
  try {
    for (int turn = 0; turn < threads(); ++turn) {
      Share& share = shares_[(worker + turn) % threads()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t job = share.next.fetch_add(1, std::memory_order_relaxed);
        if (job < share.end) call_(body_, job, worker);
      }
    }
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

uint32_t ThreadPool::wait_for_change(uint32_t seen) {
  if (!spin_until([&] { return epoch_ != seen; })) epoch_.wait(seen);
  return epoch_;
}

void ThreadPool::serve(int worker) {
  const DenormalsFlushed flushed;
  for (uint32_t seen = 0; !stopping_;) {
    seen = wait_for_change(seen);
    if (seen % 2 == 0) continue;
    ++active_;
    if (epoch_ == seen) work(worker);
    --active_;
  }
}

}  // namespace lamina::cpu
