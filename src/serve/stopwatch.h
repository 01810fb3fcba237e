#pragma once

#include "core/clock.h"

namespace lamina::serve {

struct Stopwatch {
  Clock::time_point start = Clock::now();

  double ms() const { return ms_since(start); }
};

}  // namespace lamina::serve
