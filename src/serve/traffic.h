#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "profile/record.h"
#include "runtime/session.h"

namespace lamina::serve {

// Where the time of one input went.
struct Stages {
  double decode_ms = 0;
  double preprocess_ms = 0;
  double queue_ms = 0;
  double run_ms = 0;  // of the whole run that it was in
};

// The times of a model's latest runs. Safe to use from several threads.
class Traffic {
 public:
  // `step_ms` is empty for a run whose steps were not timed.
  void add(const std::shared_ptr<const CompiledModel>& model, bool is_batch,
           std::vector<double> step_ms, std::span<const Stages> inputs);

  // Of batches or of single runs; by default, of those that served most inputs lately.
  std::optional<Profile> profile(const Session& session, std::optional<bool> of_batches) const;

 private:
  struct Recent {
    std::shared_ptr<const CompiledModel> model;
    std::deque<std::vector<double>> runs;
    std::deque<Stages> inputs;
  };

  mutable std::mutex mutex_;
  std::array<Recent, 2> recent_;  // single runs, then batches
  double batched_share_ = 0;
};

}  // namespace lamina::serve
