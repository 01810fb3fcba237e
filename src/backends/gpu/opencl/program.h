#pragma once

#include "backends/gpu/cache.h"
#include "backends/gpu/opencl/driver.h"

namespace lamina::gpu::opencl {

// Compiles each text once. For a GPU, sizes are constants, and binaries are kept on disk. For a
// processor, whose compiler is slow and has a cache of its own, sizes are arguments.
class Compiler {
 public:
  explicit Compiler(const Chip& chip) : chip_(chip) {}

  Launch compile(const Source& source);

 private:
  struct Compiled;

  Chip chip_;
  Memo<std::shared_ptr<Compiled>> kernels_;
};

}  // namespace lamina::gpu::opencl
