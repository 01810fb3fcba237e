#pragma once

#include <cuda.h>

#include <mutex>

#include "backends/backend.h"

namespace lamina::gpu::cuda {

// Collects the kernels of one stream through CUPTI while it lives. It stays off if CUPTI is not
// installed, or if another tool, such as Nsight, is using it.
class Tracer {
 public:
  explicit Tracer(CUstream stream);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  bool is_on() const { return on_; }

  // Those that have ended since the last call.
  std::vector<DeviceKernel> take() const;

 private:
  std::unique_lock<std::mutex> only_one_;
  uint32_t stream_ = 0;
  bool on_ = false;
};

}  // namespace lamina::gpu::cuda
