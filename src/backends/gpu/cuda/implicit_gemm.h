#pragma once

#include "backends/gpu/device.h"

// Our own kernel for ungrouped convolutions.
namespace lamina::gpu::cuda {

struct Chip {
  int capability = 0;  // 90 for 9.0
  int multiprocessors = 0;
  int64_t shared_bytes = 0;  // the most for one group
};

struct Tiling {
  enum class Unit : uint8_t { scalar, warp, warp_group };  // FFMA, mma or wgmma
  Unit unit;
  int rows;
  int columns;
  std::array<int, 3> warps;  // along the rows, the columns and the sum
  int split = 1;             // groups that share the sum
  int stages = 0;

  std::string name() const;
};

// The few that are worth measuring, the most promising first.
std::vector<Tiling> promising_tilings(const Convolution& convolution, Precision precision,
                                      const Chip& chip);

Source generate_implicit_gemm(const Convolution& convolution, Precision precision,
                              const Tiling& tiling);

}  // namespace lamina::gpu::cuda
