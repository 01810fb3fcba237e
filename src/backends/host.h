#pragma once

#include "backends/backend.h"

// What the back ends that run in this process's memory share.
namespace lamina {

// Where a step's operands are in this run. An absent or constant input is null.
struct Buffers {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* scratch = nullptr;
  size_t scratch_bytes = 0;

  const float* input(size_t index) const {
    return index < inputs.size() ? reinterpret_cast<const float*>(inputs[index]) : nullptr;
  }
  float* output(size_t index = 0) const { return reinterpret_cast<float*>(outputs[index]); }
};

class HostKernel : public Kernel {
 public:
  // Reads and packs constants. Called once, before the first run.
  virtual void load() {}
  virtual void run(const Buffers& buffers) const = 0;
};

// A kernel that can run beside others, on its own team of threads.
class TeamKernel {
 public:
  virtual ~TeamKernel() = default;
  virtual int team_size() const = 0;
  virtual void run_member(const Buffers& buffers, int member, int worker) const = 0;
};

// Calls body(job, worker) for each of the jobs, on several threads.
using RunJobs = std::function<void(int64_t jobs, const std::function<void(int64_t, int)>& body)>;

// Runs a schedule of HostKernels in order. Steps that are side by side must be TeamKernels.
std::unique_ptr<Executor> make_host_executor(const Schedule& schedule, RunJobs run_jobs = {});

}  // namespace lamina
