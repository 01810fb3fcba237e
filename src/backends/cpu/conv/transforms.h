#pragma once

#include "backends/cpu/conv/target.h"
#include "backends/cpu/conv/toom_cook.h"
#include "graph/ops/window.h"

namespace lamina::cpu {

// One vector of channels of a Winograd tile, between the two passes of a transform.
struct alignas(64) TileBuffer {
  std::array<float, toom_cook::kMaxPoints * toom_cook::kMaxPoints * kMaxLanes> floats;
};

// The pixels of an input tile. Those outside the two ranges are padding.
struct InputTile {
  const void* data;  // the first real pixel
  int64_t row_step;
  int64_t column_step;
  Range rows;
  Range columns;
  float zero_point = 0;  // of bytes
};

// The transforms along one axis with a given number of points. A tile takes one pass down its
// columns and one along its rows, so any two of these make a two-dimensional algorithm.
// In the transformed domain, point (i, j) of a tile lies (i width + j) slot floats from the first.
struct Transforms {
  void (*input_columns)(const InputTile& tile, int64_t channel, int64_t count, int64_t width,
                        TileBuffer& to);
  // Multiplies each lane by gains[lane] scale, if there are gains.
  void (*input_rows)(const TileBuffer& from, int64_t height, const float* gains, float scale,
                     float* to, int64_t slot);
  void (*output_columns)(const float* from, int64_t slot, int64_t width, int64_t outputs,
                         TileBuffer& to);
  // Finishes `rows` x `columns` pixels of a tile that is `outputs` wide.
  void (*output_rows)(const TileBuffer& from, int64_t rows, int64_t columns, int64_t outputs,
                      float scale, const Target& target, int64_t pixel, Pair pixel_steps);
  // to[point] = the sum of coefficients[point][tap] from[tap], on runs of `width` floats.
  void (*filter)(const float* coefficients, int64_t taps, const float* from, int64_t width,
                 float* to);
};

// Those of a quantised convolution read bytes, and requantise.
const Transforms& transforms(int64_t points, bool quantized = false);

}  // namespace lamina::cpu
