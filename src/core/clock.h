#pragma once

#include <chrono>

namespace lamina {

using Clock = std::chrono::steady_clock;

inline double milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

inline double ms_since(Clock::time_point start) { return milliseconds(Clock::now() - start); }

}  // namespace lamina
