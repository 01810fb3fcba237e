#pragma once

#include <functional>
#include <span>

#include "profile/record.h"

namespace lamina {

// Runs the network once and returns the wall time. `step_ms` is empty for an unprofiled run.
using TimedRun = std::function<double(std::span<double> step_ms)>;

// The steps whose times make up each row.
using RowSteps = std::vector<std::vector<size_t>>;

struct Measurement {
  TotalRecord total;
  std::vector<Timing> rows;
};

// Warms up, then alternates profiled and unprofiled runs: `runs` of each, or until the median is
// steady or a few seconds have passed. It knows no clock but the times that `run` returns.
Measurement measure(const TimedRun& run, const RowSteps& rows, std::optional<int64_t> runs);

// Every figure of at least one time, with the median or the mean as the typical one.
Timing summarize(std::vector<double> times);
Timing summarize_by_mean(std::vector<double> times);

// The mean time in a run, of something that need not happen just once in each.
Timing summarize_over(size_t runs, std::vector<double> times);

}  // namespace lamina
