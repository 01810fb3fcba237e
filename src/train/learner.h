#pragma once

#include "passes/gradient/gradients.h"
#include "runtime/plan.h"
#include "train/data/loader.h"
#include "train/group.h"
#include "train/optimizer.h"
#include "train/state.h"

namespace lamina::train {

// Runs the iterations of a course, in place on its weights and on the state.
class Learner {
 public:
  // All but the back end must outlive it.
  Learner(const Course& course, State& state, std::shared_ptr<Backend> backend, Group& group,
          int threads);

  // Returns the loss before the step. Throws, naming the layer, if that or a weight is not finite.
  double step();

 private:
  void bind_inputs();
  void bind_outputs();
  void run_pass(const Batch& batch, int64_t pass);
  void update_statistics();
  double loss() const;
  [[noreturn]] void fail_on_loss(std::optional<LayerId> culprit) const;

  const Course& course_;
  const Graph& model_;
  State& state_;
  std::shared_ptr<Backend> backend_;
  Group& group_;
  std::optional<cpu::ThreadPool> own_pool_;  // if the device has none
  cpu::ThreadPool& pool_;
  Loader loader_;

  GradientRequest request_;
  GradientPorts ports_;
  std::optional<Plan> plan_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;

  // Outputs are of two kinds. Measures and gradients are summed over an iteration, and the moments
  // of batch norms are used after each pass.
  std::vector<Tensor> summed_;
  std::vector<Tensor> carried_;                         // the sums of the passes before the last
  std::vector<std::optional<size_t>> place_in_summed_;  // by output
  std::vector<Tensor> moments_;

  std::vector<ParameterId> optimized_;  // in the order in which their gradients are finished
  std::optional<Optimizer> optimizer_;
};

// The first tensors of a phase's plan.
void feed_inputs(const Graph& graph, const Batch& batch, std::span<Tensor> inputs);

}  // namespace lamina::train
