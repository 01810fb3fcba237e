#include "backends/cpu/conv/conv.h"

#include "backends/cpu/conv/depthwise.h"
#include "backends/cpu/conv/gemm_conv.h"
#include "backends/cpu/conv/probe.h"
#include "backends/cpu/conv/repacking.h"
#include "backends/cpu/topology.h"

namespace lamina::cpu {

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
    const Machine machine{vector_lanes(), static_cast<int64_t>(caches().l2_bytes),
                          context.pool.threads(), fastest_product(),
                          narrow_products(context.precision)};
    const ConvProblem problem = merge_groups(whole, machine.lanes);
    return make_conv(problem, choose(problem, machine, context.direct_only), context.pool);
  };
  if (original->packs_each_run) return make_repacking(task, *original, make);
  return make(*original);
}

}  // namespace lamina::cpu
