#pragma once

#include "backends/cpu/conv/balance.h"
#include "backends/cpu/conv/product.h"

// Rounds the operands of a narrow product, and packs neighbouring entries into words.
//
// An integer product scales each row of activations and each column of weights on its own, after
// the channel gains of balance.h. For int8 the largest magnitude becomes 127. For int16 the length
// stays below the square root of 2^31, so that no sum overflows, and each entry below 2^14, so that
// the mixed product's additions do not. That leaves about 13 bits where bfloat16 has 8.
namespace lamina::cpu {

inline constexpr int32_t kByteZero = 128;  // the zero point of the rows that are rounded here

// Like BalanceRoutines::scale_rows. `gains` may be null.
using NarrowRows = void (*)(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                            int64_t rows, int64_t depth, const float* gains, RowFacts& facts,
                            int64_t first);

// One vector of columns of a panel.
struct FloatStrip {
  const float* data;
  int64_t width;  // of the panel
  int64_t depth;
  int64_t words;        // to write
  const float* gains;   // null for bf16, and for weights that are whole numbers already
  const float* scales;  // further factors of the columns; may be null
  int32_t zero_point;   // of the rows, for int8
};

// Writes the strip's part of a panel of the same width, with its header.
using NarrowStrip = void (*)(const FloatStrip& strip, float* header);

// Both are null for a float32 product, and `rows` is where the instruction set cannot round rows.
struct NarrowRoutines {
  NarrowRows rows = nullptr;
  NarrowStrip strip = nullptr;
};

NarrowRoutines narrow_routines(Product product);

}  // namespace lamina::cpu
