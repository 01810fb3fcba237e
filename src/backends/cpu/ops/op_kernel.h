#pragma once

#include "backends/constants.h"
#include "backends/cpu/context.h"

namespace lamina::cpu {

// A kernel that reads its constants as they are, like any other input.
class OpKernel : public HostKernel {
 public:
  KernelInfo info() const override { return {name_, scratch_bytes(), constant_bytes(task_)}; }
  void load() override { hold_constants(task_); }

 protected:
  OpKernel(std::string name, Task task, Context& context)
      : name_(std::move(name)), task_(std::move(task)), pool_(context.pool) {}

  virtual size_t scratch_bytes() const { return 0; }

  const Task& task() const { return task_; }
  const View& input_view(size_t index = 0) const { return task_.inputs[index]->view; }
  const View& output_view() const { return task_.outputs.front(); }
  ThreadPool& pool() const { return pool_; }

  // Null for an absent input.
  template <class T = float>
  const T* input(const Buffers& buffers, size_t index = 0) const {
    const Operand* operand = task_.input(index);
    if (operand == nullptr) return nullptr;
    return reinterpret_cast<const T*>(operand->constant ? operand->constant->data()
                                                        : buffers.inputs[index]);
  }

  // Calls body(begin, end) on pieces of `count` items, each of which touches `elements` elements.
  // Work that would not pay for waking a thread stays on this one.
  template <class Body>
  void share(int64_t count, int64_t elements, const Body& body) const {
    constexpr int64_t kElementsWorthAThread = 8192;
    pool_.run_ranges(count, kElementsWorthAThread / elements, body);
  }

 private:
  std::string name_;
  Task task_;
  ThreadPool& pool_;
};

}  // namespace lamina::cpu
