#pragma once

#include "backends/cpu/thread_pool.h"
#include "backends/host.h"

namespace lamina::cpu {

// The narrowest numbers that convolutions may round their operands to.
enum class Precision : uint8_t { f32, bf16, int8 };

// What the kernels of one back end share. It outlives them.
struct Context {
  ThreadPool pool;
  bool direct_only = false;
  Precision precision = Precision::f32;
};

// A kernel whose weights lie in the plan's one block, in running order and on huge pages.
class PackedKernel : public HostKernel {
 public:
  // `storage` is aligned, and has info().weight_bytes. Each call reads the weights anew.
  virtual void pack(std::shared_ptr<float> storage) = 0;
};

}  // namespace lamina::cpu
