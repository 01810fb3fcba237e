#pragma once

#include "backends/cpu/backend.h"
#include "backends/cpu/conv/conv.h"
#include "support/tasks.h"

namespace lamina::testing {

// The CPU back end with the choice of convolution taken from the planner, so that tests reach every
// algorithm on any CPU. `choose` gets all that the planner considers.
class ChoosingBackend final : public Backend {
 public:
  using Choose = std::function<cpu::ConvChoice(const std::vector<cpu::ConvChoice>&)>;

  explicit ChoosingBackend(int threads) : pool_(threads) {}

  Choose choose;
  cpu::Product product = cpu::Product::mixed;

  DeviceInfo device() const override { return cpu_->device(); }
  Ceilings measure_ceilings() override { return {}; }
  void load(Schedule& schedule) override { cpu_->load(schedule); }
  std::unique_ptr<Executor> make_executor(const Schedule& schedule) override {
    return cpu_->make_executor(schedule);
  }

  std::unique_ptr<Kernel> prepare(const Task& task) override {
    if (std::holds_alternative<Copy>(task.op)) return cpu_->prepare(task);
    const bool available = cpu::tile_set(product, 1).max_rows > 0;
    const auto problem = cpu::merge_groups(cpu::ConvProblem::of(task).value(), cpu::vector_lanes());
    return cpu::make_conv(
        problem, choose(cpu::candidates(problem, available ? product : cpu::Product::plain)),
        pool_);
  }

 private:
  cpu::ThreadPool pool_;
  std::shared_ptr<Backend> cpu_ = cpu::open({.threads = 1});
};

// Runs each test of a suite on every instruction set that this CPU has.
class OnEachInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { cpu::use_instruction_set(GetParam()); }
  void TearDown() override { cpu::use_instruction_set(cpu::instruction_sets().front()); }
};

}  // namespace lamina::testing
