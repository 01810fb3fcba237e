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
};

// A task on the GPU. How it runs depends on its operands' alignment, so all is settled by `load`.
// Its scratch is not known until then either, and so lies beside the arena.
class GpuKernel final : public Kernel {
 public:
  GpuKernel(Task task, DType storage);

  KernelInfo info() const override { return info_; }
  const Task& task() const { return task_; }

  // Whether the task has no GPU kernel. `enqueue` then waits for the queue, and cannot be recorded.
  bool runs_on_host() const { return on_host_; }

  void load(const Workshop& workshop, const Step& step);
  void enqueue(Queue& queue, const Addresses& operands) const;

 private:
  void load_plain(const Workshop& workshop, const Task& task, bool aligned);
  void load_convolution(const Workshop& workshop, Convolution convolution, bool data_aligned);
  void keep(Device& device, size_t index, const Tensor& tensor);
  void convert(Device& device, size_t index, const Source& conversion, const View& result);

  Task task_;
  bool on_host_;
  KernelInfo info_;
  std::vector<Memory> constants_;  // by input
  Launch stage_;                   // if any, copies the data to the start of the scratch
  size_t staged_bytes_ = 0;
  Launch launch_;
};

}  // namespace lamina::gpu
