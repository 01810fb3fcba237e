#include "serve/usage.h"

#include "http/message.h"

namespace lamina::serve {

Usage::Ticket::Ticket(Usage& usage) : usage_(usage) {
  const std::lock_guard lock(usage_.mutex_);
  if (usage_.counts_.in_flight >= usage_.capacity_) {
    ++usage_.counts_.shed;
    throw http::Refusal(503, "the service's queue is full");
  }
  ++usage_.counts_.in_flight;
}

Usage::Ticket::~Ticket() {
  const double ms = watch_.ms();
  const std::lock_guard lock(usage_.mutex_);
  Counts& counts = usage_.counts_;
  --counts.in_flight;
  ++(has_succeeded_ ? counts.succeeded : counts.failed);
  ++counts
        .durations[std::ranges::lower_bound(kDurationBounds, ms / 1000) - kDurationBounds.begin()];
  counts.request_ms += ms;
}

void Usage::Ticket::count(std::span<const Job> jobs) {
  const std::lock_guard lock(usage_.mutex_);
  Counts& counts = usage_.counts_;
  for (const Job& job : jobs) {
    ++counts.inputs;
    counts.batched_inputs += job.was_batched ? 1 : 0;
    for (const auto time :
         {&Stages::decode_ms, &Stages::preprocess_ms, &Stages::queue_ms, &Stages::run_ms}) {
      counts.stages.*time += job.stages.*time;
    }
  }
}

Counts Usage::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace lamina::serve
