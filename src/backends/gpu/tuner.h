#pragma once

#include "backends/gpu/cache.h"
#include "backends/gpu/device.h"

namespace lamina::gpu {

// Finds the fastest way to run each convolution, and remembers it on disk.
class Tuner {
 public:
  Tuner(Device& device, Precision precision);

  // Safe to call from several threads.
  Routine best(const Convolution& convolution);

  // Every way, of which the first always builds.
  std::vector<Candidate> candidates(const Convolution& convolution);

  // The time of one launch on seeded operands.
  double time_ms(const Task& task, const Routine& routine);

 private:
  Routine search(const Convolution& convolution, const std::string& key);
  Routine part_by_part(const Convolution& convolution);

  Device& device_;
  Precision precision_;
  std::string wish_;  // LAMINA_GPU_KERNEL: the start of the id of candidates to take unmeasured
  Memo<Routine> chosen_;
  std::mutex measuring_;
};

}  // namespace lamina::gpu
