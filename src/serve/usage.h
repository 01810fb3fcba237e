#pragma once

#include <array>
#include <mutex>

#include "serve/batcher.h"

namespace lamina::serve {

// The upper bounds of the histogram of durations, in seconds.
inline constexpr std::array kDurationBounds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                            0.1,    0.25,  0.5,    1.0,   2.5,  5.0,   10.0};

struct Counts {
  int64_t in_flight = 0;
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t shed = 0;
  int64_t inputs = 0;
  int64_t batched_inputs = 0;
  Stages stages;  // summed over the inputs
  double request_ms = 0;
  std::array<int64_t, kDurationBounds.size() + 1> durations{};  // the last has no bound
};

// What a service has been asked, and how much it takes on at once.
class Usage {
 public:
  // A request's place in the queue. It counts as failed unless `succeed` is called.
  class Ticket {
   public:
    // Throws a Refusal with 503 if the queue is full.
    explicit Ticket(Usage& usage);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    void count(std::span<const Job> jobs);
    void succeed() { has_succeeded_ = true; }

   private:
    Usage& usage_;
    Stopwatch watch_;
    bool has_succeeded_ = false;
  };

  explicit Usage(int64_t capacity) : capacity_(capacity) {}

  Counts counts() const;

 private:
  int64_t capacity_;
  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace lamina::serve
