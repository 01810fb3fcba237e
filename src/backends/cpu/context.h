#pragma once

#include "backends/cpu/thread_pool.h"
#include "backends/host.h"

namespace lamina::cpu {

// What the kernels of one back end share. It outlives them.
struct Context {
  ThreadPool pool;
  bool direct_only = false;
};

// A kernel whose weights lie in the plan's one block, in running order and on huge pages.
class PackedKernel : public HostKernel {
 public:
  // `storage` is zeroed and aligned, and has info().weight_bytes.
  virtual void pack(std::shared_ptr<float> storage) = 0;
};

}  // namespace lamina::cpu
