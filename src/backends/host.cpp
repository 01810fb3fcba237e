#include "backends/host.h"

#include <chrono>

#include "core/error.h"
#include "core/pages.h"

namespace lamina {
namespace {

class HostExecutor final : public Executor {
 public:
  explicit HostExecutor(const Schedule& schedule)
      : schedule_(schedule), arena_(schedule.arena_bytes) {
    for (const Step& step : schedule.steps) {
      step_inputs_.resize(std::max(step_inputs_.size(), step.inputs.size()));
      step_outputs_.resize(std::max(step_outputs_.size(), step.outputs.size()));
    }
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_ms) override {
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = step_ms.empty() ? Clock::time_point() : Clock::now();
    run_steps(inputs, outputs, [&](size_t index) {
      if (step_ms.empty()) return;
      const Clock::time_point end = Clock::now();
      step_ms[index] = std::chrono::duration<double, std::milli>(end - start).count();
      start = end;
    });
  }

  void run_observed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                    const std::function<void(size_t step)>& ended) override {
    run_steps(inputs, outputs, ended);
  }

 private:
  template <class Observer>
  void run_steps(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                 const Observer& ended) {
    const auto address = [&](const Location& location) -> std::byte* {
      switch (location.space) {
        case Location::Space::arena: return arena_.data() + location.offset;
        case Location::Space::output: return outputs[location.port] + location.offset;
        case Location::Space::input:
          return const_cast<std::byte*>(inputs[location.port]) + location.offset;
        case Location::Space::none: break;
      }
      return nullptr;
    };
    for (size_t index = 0; index < schedule_.steps.size(); ++index) {
      const Step& step = schedule_.steps[index];
      std::transform(step.inputs.begin(), step.inputs.end(), step_inputs_.begin(), address);
      std::transform(step.outputs.begin(), step.outputs.end(), step_outputs_.begin(), address);
      try {
        static_cast<const HostKernel&>(*step.kernel)
            .run({{step_inputs_.data(), step.inputs.size()},
                  {step_outputs_.data(), step.outputs.size()},
                  arena_.data() + step.scratch_offset,
                  step.scratch_bytes});
      } catch (const Error& error) {
        fail("layer '{}': {}", step.name, error.what());
      }
      ended(index);
    }
  }

  const Schedule& schedule_;
  Pages arena_;
  std::vector<const std::byte*> step_inputs_;
  std::vector<std::byte*> step_outputs_;
};

}  // namespace

std::unique_ptr<Executor> make_host_executor(const Schedule& schedule) {
  return std::make_unique<HostExecutor>(schedule);
}

}  // namespace lamina
