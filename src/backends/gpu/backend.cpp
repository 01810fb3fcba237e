#include "backends/gpu/executor.h"
#include "backends/gpu/kernel.h"
#include "backends/gpu/kernels/kernels.h"
#include "core/error.h"
#include "core/parallel.h"

namespace lamina::gpu {
namespace {

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::shared_ptr<Device> device, Precision precision)
      : device_(std::move(device)),
        storage_(storage_type(precision)),
        tuner_(*device_, precision) {}

  DeviceInfo device() const override { return device_->info(); }

  Traits traits() const override {
    constexpr int kOverlap = 12;  // the steps of an Inception block
    return {.activations = storage_, .overlap = kOverlap, .remote = true};
  }

  Ceilings measure_ceilings() override {
    const size_t cache = device_->cache_bytes();
    constexpr size_t kBeyondAnyCache = size_t{256} << 20;
    constexpr double kQuickGflops = 4000;  // a slower device would take seconds over the larger
    const double gflops = product_gflops(1024);
    return {gflops > kQuickGflops ? product_gflops(4096) : gflops,
            {{"L2", cache, copy_speed(cache / 2)},
             {"memory", SIZE_MAX, copy_speed(std::max(cache * 8, kBeyondAnyCache))}}};
  }

  std::unique_ptr<Kernel> prepare(const Task& task) override {
    return std::make_unique<GpuKernel>(task, storage_);
  }

  void load(Schedule& schedule) override {
    constexpr size_t kLayersAtOnce = 8;  // each compiles its candidates side by side too
    in_parallel(schedule.steps.size(), kLayersAtOnce, [&](size_t index) {
      const Step& step = schedule.steps[index];
      with_context(fmt::format("layer '{}'", step.name), [&] {
        static_cast<GpuKernel&>(*step.kernel).load({*device_, tuner_, storage_}, step);
      });
    });
  }

  std::unique_ptr<Executor> make_executor(const Schedule& schedule) override {
    return gpu::make_executor(*device_, schedule);
  }

 private:
  // Of the best kernel for a large matrix product in this precision.
  double product_gflops(int64_t side) {
    const View matrix = channels_last_view({storage_, {side, side, 1, 1}}, side);
    const View bias = dense_view({storage_, {side}});
    const Task task{Conv{}, {Operand{matrix}, Operand{matrix}, Operand{bias}}, {matrix}};
    return static_cast<double>(2 * side * side * side) /
           tuner_.time_ms(task, tuner_.best({task, true})) / 1e6;
  }

  // In gigabytes a second, of a copy that reads and writes `bytes` in all.
  double copy_speed(size_t bytes) {
    const View half = dense_view({DType::f32, {static_cast<int64_t>(bytes / 2 / sizeof(float))}});
    const Task task{Copy{}, {Operand{half}}, {half}};
    const Routine copy{"copy", device_->compile(generate(task, true))};
    return static_cast<double>(bytes) / tuner_.time_ms(task, copy) / 1e6;
  }

  std::shared_ptr<Device> device_;
  DType storage_;
  Tuner tuner_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(std::shared_ptr<Device> device, Precision precision) {
  return std::make_shared<GpuBackend>(std::move(device), precision);
}

}  // namespace lamina::gpu
