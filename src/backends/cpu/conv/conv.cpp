#include "backends/cpu/conv/conv.h"

#include "backends/cpu/conv/depthwise.h"
#include "backends/cpu/conv/gemm_conv.h"
#include "backends/cpu/conv/probe.h"
#include "backends/cpu/conv/repacking.h"
#include "backends/cpu/conv/teams.h"
#include "backends/cpu/topology.h"

namespace lamina::cpu {
namespace {

std::optional<ConvProblem> team_problem(const Task& task) {
  const Op& op = task.op;
  if (!std::holds_alternative<Conv>(op) && !std::holds_alternative<SplitConv>(op) &&
      !std::holds_alternative<QuantizedConv>(op)) {
    return {};
  }
  const std::optional<ConvProblem> problem = ConvProblem::of(task);
  if (!problem || problem->is_depthwise() || problem->packs_each_run) return {};
  return merge_groups(*problem, vector_lanes());
}

}  // namespace

Machine machine_of(const Context& context) {
  return {vector_lanes(), static_cast<int64_t>(caches().l2_bytes), context.pool.threads(),
          fastest_product(), narrow_products(context.precision)};
}

std::vector<std::unique_ptr<Kernel>> make_convs_side_by_side(std::span<const Task* const> tasks,
                                                             Context& context) {
  std::vector<std::unique_ptr<Kernel>> kernels(tasks.size());
  std::vector<ConvProblem> problems;
  std::vector<size_t> places;
  for (size_t index = 0; index < tasks.size() && context.pool.threads() > 1; ++index) {
    std::optional<ConvProblem> problem = team_problem(*tasks[index]);
    if (!problem && index == 0) break;
    if (!problem) continue;
    problems.push_back(std::move(*problem));
    places.push_back(index);
  }
  if (problems.size() < 2) return kernels;
  for (const auto& [index, choice] :
       choose_teams(problems, machine_of(context), context.direct_only)) {
    kernels[places[index]] = make_conv(problems[index], choice, context.pool);
  }
  return kernels;
}

std::unique_ptr<PackedKernel> make_conv(const ConvProblem& problem, const ConvChoice& choice,
                                        ThreadPool& pool) {
  const GemmConv::Setup setup(problem, choice, pool);
  return choice.is_winograd() ? make_winograd(setup) : make_direct(setup);
}

std::unique_ptr<HostKernel> make_conv(const Task& task, Context& context) {
  const std::optional<ConvProblem> original = ConvProblem::of(task);
  if (!original) return nullptr;
  const auto make = [&](const ConvProblem& whole) {
    if (whole.is_depthwise()) return make_depthwise(whole, context.pool);
    const Machine machine = machine_of(context);
    const ConvProblem problem = merge_groups(whole, machine.lanes);
    return make_conv(problem, choose(problem, machine, context.direct_only), context.pool);
  };
  if (original->packs_each_run) return make_repacking(task, *original, make);
  return make(*original);
}

}  // namespace lamina::cpu
