#pragma once

#include "backends/cpu/thread_pool.h"
#include "train/course.h"

namespace lamina::train {

// Moves weights by their gradients, on several threads. The result does not depend on how many.
class Optimizer {
 public:
  struct Entry {
    Tensor weights;
    Tensor gradient;
    std::vector<Tensor> history;
    Multipliers multipliers;
  };

  // The solver and the pool must outlive it.
  Optimizer(const Solver& solver, std::vector<Entry> entries, cpu::ThreadPool& pool);

  // The gradients are sums over `iter_size` passes in each of `processes`. Returns the first entry
  // whose weights are no longer finite, if any.
  std::optional<size_t> step(int64_t iteration, int processes);

 private:
  struct Piece {
    size_t entry;
    int64_t first;
    int64_t count;
  };

  double gradient_norm() const;

  const Solver& solver_;
  std::vector<Entry> entries_;
  cpu::ThreadPool& pool_;
  std::vector<Piece> pieces_;
};

}  // namespace lamina::train
