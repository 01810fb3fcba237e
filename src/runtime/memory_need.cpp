#include "runtime/memory_need.h"

#include "core/error.h"
#include "core/memory.h"

namespace lamina {
namespace {

size_t saturated_sum(size_t a, size_t b) { return std::min(a, SIZE_MAX - b) + b; }

}  // namespace

size_t total_bytes(const std::vector<TensorInfo>& tensors) {
  size_t bytes = 0;
  for (const TensorInfo& tensor : tensors) {
    bytes = saturated_sum(bytes, TensorType{tensor.dtype, tensor.shape}.byte_size());
  }
  return bytes;
}

void check_memory(const Plan& plan, size_t more_bytes) {
  const std::vector<StepInfo> steps = plan.steps();
  size_t weights = 0;
  size_t activations = more_bytes;
  // A device that is copied to has memory of its own, for which its driver answers.
  if (!plan.is_loaded() && std::ranges::none_of(steps, &StepInfo::is_overhead)) {
    for (const StepInfo& step : steps) weights = saturated_sum(weights, step.kernel.weight_bytes);
    activations = saturated_sum(activations, plan.arena_bytes());
  }
  const size_t total = saturated_sum(weights, activations);
  if (has_memory_for(total)) return;
  fail_for_memory(fmt::format("the model, with {} of weights and {} of activations,",
                              memory_amount(weights), memory_amount(activations)),
                  total);
}

}  // namespace lamina
