#include "backends/cpu/backend.h"

#include <fmt/ranges.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "backends/cpu/ceilings.h"
#include "backends/cpu/context.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/gradient/gradient.h"
#include "backends/cpu/ops/ops.h"
#include "backends/cpu/ops/quantized.h"
#include "backends/cpu/topology.h"
#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "core/math.h"
#include "core/overloaded.h"
#include "core/pages.h"

namespace lamina::cpu {
namespace {

std::string instruction_set_name(int64_t target) {
  switch (target) {
    case HWY_AVX3: return "avx512";
    case HWY_AVX2: return "avx2";
    case HWY_SSE4: return "sse4";
    default: return HWY_ARCH_ARM && target <= HWY_STATIC_TARGET ? "neon" : "baseline";
  }
}

// Asks Highway only once, since asking also undoes a choice of target.
const std::vector<int64_t>& runnable_targets() {
  static const std::vector<int64_t> kTargets = [] {
    std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
    if (targets.empty()) targets.push_back(HWY_STATIC_TARGET);
    return targets;
  }();
  return kTargets;
}

std::atomic<int64_t>& target_in_use() {
  static std::atomic<int64_t> target = runnable_targets().front();
  return target;
}

// Null where there is no fast kernel.
std::unique_ptr<HostKernel> make_fast_kernel(const Task& task, Context& context) {
  return std::visit(Overloaded{
                        [&](const Conv&) { return make_conv(task, context); },
                        [&](const SplitConv&) { return make_conv(task, context); },
                        [&](const Dense&) { return make_conv(task, context); },
                        [&](const QuantizedConv&) { return make_conv(task, context); },
                        [&](const QuantizedPool&) { return make_quantized(task, context); },
                        [&](const Quantize&) { return make_quantized(task, context); },
                        [&](const Dequantize&) { return make_quantized(task, context); },
                        [&](const MatMul&) { return make_matmul(task, context); },
                        [&](const Pool&) { return make_pool(task, context); },
                        [&](const Lrn&) { return make_lrn(task, context); },
                        [&](const Resize&) { return make_resize(task, context); },
                        [&](const Unary&) { return make_elementwise(task, context); },
                        [&](const Binary&) { return make_elementwise(task, context); },
                        [&](const Affine&) { return make_elementwise(task, context); },
                        [&](const Reduce&) { return make_reduction(task, context); },
                        [&](const Softmax&) { return make_reduction(task, context); },
                        [&](const LayerNorm&) { return make_reduction(task, context); },
                        [&](const Copy&) { return make_copy(task, context); },
                        [&](const Pad&) { return make_pad(task, context); },
                        [&](const Gather&) { return make_gather(task, context); },
                        [&](const TopK&) { return make_selection(task, context); },
                        [&](const NonMaxSuppression&) { return make_selection(task, context); },
                        [&](const DetectionOutput&) { return make_selection(task, context); },
                        [&](const RoiPool&) { return make_regions(task, context); },
                        [&](const RoiAlign&) { return make_regions(task, context); },
                        [&](const Moments&) { return make_normalization(task, context); },
                        [&](const Normalize&) { return make_normalization(task, context); },
                        [&](const NormalizeSums&) { return make_normalization(task, context); },
                        [&](const NormalizeGradient&) { return make_normalization(task, context); },
                        [&](const WeightGradient&) { return make_weight_gradient(task, context); },
                        [&](const ActivationGradient&) { return make_elementwise(task, context); },
                        [&](const PoolGradient&) { return make_pool_gradient(task, context); },
                        [&](const LrnGradient&) { return make_lrn(task, context); },
                        [&](const Dropout&) { return make_dropout(task, context); },
                        [&](const ScatterAdd&) { return make_scatter_add(task, context); },
                        [](const auto&) -> std::unique_ptr<HostKernel> { return nullptr; },
                    },
                    task.op);
}

// Staging holds all that windows span, padding too, however little of it they touch.
bool is_wasteful(const Kernel& kernel, const Task& task) {
  constexpr size_t kHarmlessBytes = size_t{256} << 20;
  constexpr size_t kMaxFactor = 1024;
  const size_t scratch = kernel.info().scratch_bytes;
  if (scratch <= kHarmlessBytes) return false;
  size_t bytes = task.outputs.front().byte_size();
  for (const auto& input : task.inputs) bytes += input ? input->view.byte_size() : 0;
  return scratch / kMaxFactor > bytes;
}

Precision precision_named(const std::string& name) {
  if (name == "f32") return Precision::f32;
  if (name == "bf16") return Precision::bf16;
  if (name == "int8") return Precision::int8;
  fail("precision '{}' is not available on device 'cpu', which has 'f32', 'bf16' and 'int8'", name);
}

struct Loading {
  HostKernel* kernel;
  size_t offset;
  size_t bytes;  // in the plan's block of weights
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : context_{ThreadPool(options.threads > 0 ? options.threads : available_cpus()),
                 options.direct_only, precision_named(options.precision)} {}

  DeviceInfo device() const override {
    return {"cpu",
            processor_name(),
            instruction_set_name(target_in_use()),
            context_.pool.threads(),
            {{"highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)}}};
  }

  Traits traits() const override { return {.integer_products = true}; }

  Ceilings measure_ceilings() override { return cpu::measure_ceilings(context_.pool); }

  std::unique_ptr<Kernel> prepare(const Task& task) override {
    std::unique_ptr<HostKernel> kernel = make_fast_kernel(task, context_);
    return kernel && !is_wasteful(*kernel, task) ? std::move(kernel) : reference::make_kernel(task);
  }

  std::vector<std::unique_ptr<Kernel>> prepare_side_by_side(
      std::span<const Task* const> tasks) override {
    return make_convs_side_by_side(tasks, context_);
  }

  void load(Schedule& schedule) override {
    std::vector<Loading> loadings;
    size_t total = 0;
    for (const Step& step : schedule.steps) {
      auto* kernel = static_cast<HostKernel*>(step.kernel.get());
      const bool packed = dynamic_cast<PackedKernel*>(kernel) != nullptr;
      loadings.push_back({kernel, total, packed ? kernel->info().weight_bytes : 0});
      total += round_up(loadings.back().bytes, 64);
    }
    const auto block = std::make_shared<Pages>(total);
    const auto load_one = [&](const Loading& loading) {
      loading.kernel->load();
      if (auto* packed = dynamic_cast<PackedKernel*>(loading.kernel)) {
        packed->pack({block, reinterpret_cast<float*>(block->data() + loading.offset)});
      }
    };
    // A layer that is large against the whole has the pool to itself; the rest go side by side.
    const auto large = std::stable_partition(loadings.begin(), loadings.end(), [&](auto& loading) {
      return loading.bytes * 4 * context_.pool.threads() <= total;
    });
    std::for_each(large, loadings.end(), load_one);
    context_.pool.run(large - loadings.begin(), [&](int64_t job, int) { load_one(loadings[job]); });
  }

  std::unique_ptr<Executor> make_executor(const Schedule& schedule) override {
    return make_host_executor(
        schedule, [this](int64_t jobs, const auto& body) { context_.pool.run(jobs, body); });
  }

  ThreadPool& pool() { return context_.pool; }

 private:
  Context context_;
};

}  // namespace

ThreadPool* pool_of(Backend& backend) {
  auto* own = dynamic_cast<CpuBackend*>(&backend);
  return own != nullptr ? &own->pool() : nullptr;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : runnable_targets()) names.push_back(instruction_set_name(target));
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void use_instruction_set(std::string_view name) {
  for (const int64_t target : runnable_targets()) {
    if (instruction_set_name(target) == name) {
      target_in_use() = target;
      hwy::DisableTargets(target - 1);  // better targets have lower bits
      return;
    }
  }
  fail("this CPU has no instruction set '{}'; it has {}", name,
       fmt::join(instruction_sets(), ", "));
}

std::shared_ptr<Backend> open(const BackendOptions& options) {
  [[maybe_unused]] static const bool kEnvironmentRead = [] {
    const char* name = std::getenv("LAMINA_ISA");
    if (name != nullptr && *name != '\0') {
      with_context("LAMINA_ISA", [&] { use_instruction_set(name); });
    }
    return true;
  }();
  return std::make_shared<CpuBackend>(options);
}

}  // namespace lamina::cpu
