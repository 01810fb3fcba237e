#pragma once

#include "backends/gpu/tuner.h"

namespace lamina::gpu {

// What a kernel needs to build itself.
struct Workshop {
  Device& device;
  Tuner& tuner;
  DType storage;
};

// Where a step's operands are in an executor's memory. Those of constants are left empty.
struct Addresses {
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address scratch;
  Address prepared;
};

// A task on the GPU. How it runs depends on its operands' alignment, so all is settled by `load`.
// Its scratch is not known until then either, and so lies beside the arena.
class GpuKernel final : public Kernel {
 public:
  GpuKernel(Task task, DType storage);

  KernelInfo info() const override;
  const Task& task() const { return task_; }

  // Whether the task has no GPU kernel. `enqueue` then waits for the queue, and cannot be recorded.
  bool runs_on_host() const { return on_host_; }

  void load(const Workshop& workshop, const Step& step);

  // Weights and a bias that come at run time are first written in the kernel's own form, to
  // `prepared`. That need not wait for the data.
  size_t prepared_bytes() const { return preparation_.bytes; }
  void prepare(Queue& queue, const Addresses& operands) const;

  size_t scratch_bytes() const { return staging_.bytes + routine_.scratch_bytes; }
  void enqueue(Queue& queue, const Addresses& operands) const;

 private:
  // Conversions of inputs, whose results lie one after another.
  struct Stages {
    struct Stage {
      size_t input;
      Launch launch;
      size_t offset;
    };
    std::vector<Stage> list;
    size_t bytes = 0;

    void add(size_t input, const Conversion& conversion);
    void run(Queue& queue, std::vector<Address>& inputs, Address start) const;
  };

  void load_convolution(const Workshop& workshop, Convolution convolution, const Step& step);
  void load_weight_gradient(const Workshop& workshop, Convolution convolution, const Step& step);
  void stage_data(const Workshop& workshop, Convolution& convolution, const Step& step);
  void keep(Device& device, size_t index, const Tensor& tensor);
  void convert(Device& device, size_t index, const Conversion& conversion);

  Task task_;
  bool on_host_;
  std::vector<Memory> constants_;        // by input
  std::vector<size_t> constants_bytes_;  // likewise
  Stages preparation_;
  Stages staging_;  // of the data, at the start of the scratch
  Routine routine_;
};

}  // namespace lamina::gpu
