#pragma once

#include "runtime/session.h"

namespace lamina::serve {

std::vector<Shape> shapes_of(std::span<const Tensor> tensors);

// A plan that runs several sets of inputs at once, each a batch of one.
struct BatchPlan {
  std::shared_ptr<const CompiledModel> model;
  std::vector<Shape> shapes;  // of one set
  int64_t size = 0;

  // Takes from 1 to `size` sets, and gives the results of each.
  std::vector<std::vector<Tensor>> run(std::span<const std::vector<Tensor>> sets,
                                       std::span<double> step_ms = {}) const;
};

// Nothing, unless the network gives `sample` the results in a batch that it gives it alone. Not
// all do: one may take statistics over its batch, which would mix the data of different clients.
std::optional<BatchPlan> plan_batch(const Session& session, const std::vector<Tensor>& sample,
                                    int64_t size);

}  // namespace lamina::serve
