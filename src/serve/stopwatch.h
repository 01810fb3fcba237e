#pragma once

#include <chrono>
#include <utility>

namespace lamina::serve {

class Stopwatch {
 public:
  double ms() const { return Milliseconds(Clock::now() - start_).count(); }

  // The same, and starts again.
  double lap_ms() {
    const Clock::time_point before = std::exchange(start_, Clock::now());
    return Milliseconds(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;

  Clock::time_point start_ = Clock::now();
};

}  // namespace lamina::serve
