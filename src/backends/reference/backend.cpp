#include "backends/reference/backend.h"

#include "backends/constants.h"
#include "backends/reference/evaluate.h"
#include "backends/reference/strided.h"
#include "core/error.h"

namespace lamina::reference {
namespace {

class ReferenceKernel final : public HostKernel {
 public:
  explicit ReferenceKernel(Task task) : task_(std::move(task)) {}

  KernelInfo info() const override { return {"reference", 0, constant_bytes(task_)}; }
  void load() override { hold_constants(task_); }

  void run(const Buffers& buffers) const override {
    std::vector<std::optional<Tensor>> inputs(task_.inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (const Operand* input = task_.input(index)) {
        inputs[index] =
            input->constant ? *input->constant : gather(input->view, buffers.inputs[index]);
      }
    }
    const std::vector<Tensor> outputs = evaluate(task_.op, inputs);
    for (size_t index = 0; index < outputs.size(); ++index) {
      scatter(outputs[index], task_.outputs[index], buffers.outputs[index]);
    }
  }

 private:
  Task task_;
};

class ReferenceBackend final : public Backend {
 public:
  DeviceInfo device() const override { return {"reference", "plain float64 loops", "scalar", 1}; }

  Ceilings measure_ceilings() override {
    fail("the reference device checks results and has no ceilings; measure the device 'cpu'");
  }

  std::unique_ptr<Kernel> prepare(const Task& task) override { return make_kernel(task); }

  void load(Schedule& schedule) override {
    for (Step& step : schedule.steps) static_cast<HostKernel&>(*step.kernel).load();
  }

  std::unique_ptr<Executor> make_executor(const Schedule& schedule) override {
    return make_host_executor(schedule);
  }
};

}  // namespace

std::unique_ptr<HostKernel> make_kernel(const Task& task) {
  return std::make_unique<ReferenceKernel>(task);
}

std::shared_ptr<Backend> open() { return std::make_shared<ReferenceBackend>(); }

}  // namespace lamina::reference
