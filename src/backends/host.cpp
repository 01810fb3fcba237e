#include "backends/host.h"

#include "core/clock.h"
#include "core/error.h"
#include "core/pages.h"

namespace lamina {
namespace {

class HostExecutor final : public Executor {
 public:
  HostExecutor(const Schedule& schedule, RunJobs run_jobs)
      : run_jobs_(std::move(run_jobs)), arena_(schedule.arena_bytes) {
    for (size_t index = 0; index < schedule.steps.size(); ++index) {
      const Step& step = schedule.steps[index];
      if (!step.beside_previous) turns_.push_back({index, index});
      ++turns_.back().end;
      calls_.push_back({&step, std::vector<const std::byte*>(step.inputs.size()),
                        std::vector<std::byte*>(step.outputs.size())});
    }
    for (Turn& turn : turns_) {
      for (size_t index = turn.begin; turn.end > turn.begin + 1 && index < turn.end; ++index) {
        const auto& team = dynamic_cast<const TeamKernel&>(*schedule.steps[index].kernel);
        for (int i = 0; i < team.team_size(); ++i) turn.members.push_back({&team, index, i});
      }
    }
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_ms) override {
    Clock::time_point start = step_ms.empty() ? Clock::time_point() : Clock::now();
    for (Turn& turn : turns_) {
      take(turn, inputs, outputs);
      if (step_ms.empty()) continue;
      const Clock::time_point end = Clock::now();
      share_time(turn, milliseconds(end - start), step_ms);
      start = end;
    }
  }

  void run_observed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                    const std::function<void(size_t step)>& ended) override {
    for (Turn& turn : turns_) {
      take(turn, inputs, outputs);
      for (size_t index = turn.begin; index < turn.end; ++index) ended(index);
    }
  }

 private:
  struct Call {
    const Step* step;
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
  };
  struct alignas(64) Member {
    const TeamKernel* team;
    size_t step;
    int index;
    Clock::duration busy{};
  };
  // One step, or several side by side.
  struct Turn {
    size_t begin;
    size_t end;
    std::vector<Member> members;
  };

  Buffers buffers_of(const Call& call) const {
    return {call.inputs, call.outputs, arena_.data() + call.step->scratch_offset,
            call.step->scratch_bytes};
  }

  void take(Turn& turn, std::span<const std::byte* const> inputs,
            std::span<std::byte* const> outputs) {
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
    for (Call& call : std::span(calls_).subspan(turn.begin, turn.end - turn.begin)) {
      const Step& step = *call.step;
      std::transform(step.inputs.begin(), step.inputs.end(), call.inputs.begin(), address);
      std::transform(step.outputs.begin(), step.outputs.end(), call.outputs.begin(), address);
    }
    if (!turn.members.empty()) return run_side_by_side(turn.members);
    const Call& call = calls_[turn.begin];
    try {
      static_cast<const HostKernel&>(*call.step->kernel).run(buffers_of(call));
    } catch (const Error& error) {
      fail_within(fmt::format("layer '{}'", call.step->name), error);
    }
  }

  void run_side_by_side(std::vector<Member>& members) {
    run_jobs_(std::ssize(members), [this, &members](int64_t job, int worker) {
      Member& member = members[job];
      const Clock::time_point start = Clock::now();
      member.team->run_member(buffers_of(calls_[member.step]), member.index, worker);
      member.busy = Clock::now() - start + Clock::duration(1);
    });
  }

  // Steps that ran side by side share the time as their threads were busy.
  static void share_time(const Turn& turn, double ms, std::span<double> step_ms) {
    std::fill_n(&step_ms[turn.begin], turn.end - turn.begin, turn.members.empty() ? ms : 0);
    double busy_ms = 0;
    for (const Member& member : turn.members) busy_ms += milliseconds(member.busy);
    for (const Member& member : turn.members) {
      step_ms[member.step] += ms * milliseconds(member.busy) / busy_ms;
    }
  }

  RunJobs run_jobs_;
  Pages arena_;
  std::vector<Call> calls_;
  std::vector<Turn> turns_;
};

}  // namespace

std::unique_ptr<Executor> make_host_executor(const Schedule& schedule, RunJobs run_jobs) {
  return std::make_unique<HostExecutor>(schedule, std::move(run_jobs));
}

}  // namespace lamina
