#pragma once

#include "backends/cpu/backend.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/repacking.h"
#include "support/conv_cases.h"

namespace lamina::testing {

// The CPU back end with the choice of convolution taken from the planner, so that tests reach every
// algorithm on any CPU. `choose` gets all that the planner considers.
class ChoosingBackend final : public Backend {
 public:
  using Choose = std::function<cpu::ConvChoice(const std::vector<cpu::ConvChoice>&)>;

  explicit ChoosingBackend(int threads) : pool_(threads) {}

  Choose choose;
  std::function<std::unique_ptr<Kernel>(const Task&, cpu::ThreadPool&)> make_other;  // if set
  cpu::Product product = cpu::Product::mixed;
  std::vector<cpu::Product> narrow_products;

  DeviceInfo device() const override { return cpu_->device(); }
  Ceilings measure_ceilings() override { return {}; }
  void load(Schedule& schedule) override { cpu_->load(schedule); }
  std::unique_ptr<Executor> make_executor(const Schedule& schedule) override {
    return cpu_->make_executor(schedule);
  }

  std::unique_ptr<Kernel> prepare(const Task& task) override {
    if (std::holds_alternative<Copy>(task.op)) return cpu_->prepare(task);
    if (make_other) return make_other(task, pool_);
    const bool available = cpu::tile_set(product, 1).max_rows > 0;
    const cpu::Product best = available ? product : cpu::Product::plain;
    const auto make = [&](const cpu::ConvProblem& whole) {
      const auto problem = cpu::merge_groups(whole, cpu::vector_lanes());
      return cpu::make_conv(problem, choose(cpu::candidates(problem, best, narrow_products)),
                            pool_);
    };
    const cpu::ConvProblem problem = cpu::ConvProblem::of(task).value();
    if (problem.packs_each_run) return cpu::make_repacking(task, problem, make);
    return make(problem);
  }

 private:
  cpu::ThreadPool pool_;
  std::shared_ptr<Backend> cpu_ = cpu::open({.threads = 1});
};

// Any of the algorithms, with any grid of jobs.
inline cpu::ConvChoice any_choice(const std::vector<cpu::ConvChoice>& choices, ConvCases& cases,
                                  int64_t most_blocks) {
  cpu::ConvChoice choice = choices[cases.between(0, std::ssize(choices) - 1)];
  choice.row_blocks = cases.between(1, most_blocks);
  choice.column_parts = cases.between(1, 3);
  return choice;
}

// Runs each test of a suite on every instruction set that this CPU has.
class OnEachInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { cpu::use_instruction_set(GetParam()); }
  void TearDown() override { cpu::use_instruction_set(cpu::instruction_sets().front()); }
};

}  // namespace lamina::testing
