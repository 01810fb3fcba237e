#pragma once

#include "backends/gpu/kernels/source.h"

// What follows a convolution's sums, which are a matrix of pixels (m) by filters (n).
namespace lamina::gpu {

// The most lanes, up to `most`, that lie in one part and one group.
int64_t output_lanes(const Convolution& convolution, int64_t most);

// Adds the bias, the residual and the outputs as arguments, those that there are. For V filters:
//   READ_RESIDUAL(m, n, v) leaves v as it is if there is none
//   WRITE_OUTPUT(m, n, v) applies the activation
//   FINISH(m, n, v) does it all
void add_epilogue(SourceWriter& writer, const Convolution& convolution);

// Runs `sum` from the data and weights to `parts` dense float32 matrices, with its scratch, and
// then the epilogue on their sum.
Routine with_epilogue(const Routine& sum, const Convolution& convolution, int64_t parts,
                      Device& device);

}  // namespace lamina::gpu
