#pragma once

#include <array>
#include <cstdint>

// The mixed product adds activations to weights, so it loses as many digits as their sizes differ.
// Three exact scalings by powers of two bring them together:
//  - each input channel has a gain, which evens out the weights of the channels. Its sign is
//    pseudo-random, so that the terms of positive activations cancel and the sums stay small;
//  - each column of weights is scaled to a root mean square near kWeightSize;
//  - each row of activations is scaled to a largest magnitude between 1 and 2.
// A row's scale depends on that row alone, so no image affects another.
//
// The error is then small against a row's largest entry times a column's typical weight. A plain
// sum does better where those never meet, so it takes over for a row that one or two entries
// dominate (a "spiky" row), and for a panel with a column that is largely zeros.
namespace lamina::cpu {

inline constexpr float kWeightSize = 0.25F;

inline constexpr int64_t kMaxBlockRows = 512;
inline constexpr int64_t kMaxPatchColumns = 12;

// What the mixed product needs to know of each row in a block.
struct RowFacts {
  std::array<float, kMaxBlockRows> terms;   // the sum of the products of its pairs
  std::array<float, kMaxBlockRows> scales;  // undoes its scaling
  std::array<bool, kMaxBlockRows> spiky;
};

// Pixels of a picture that share one scale: rows x columns runs of channels.
struct Patch {
  const float* data;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
};

struct RowScale {
  float forward;
  float backward;  // 0 for a row of zeros, which so gives exactly the bias
  bool spiky;
};

struct BalanceRoutines {
  // `gains` may be read up to the end of its last vector.
  RowScale (*measure_patch)(const Patch& patch, int64_t depth, const float* gains);

  // Writes scaled rows, in whole vectors, to `to`, which may be `from`. Their facts start at
  // `first`.
  void (*scale_rows)(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                     int64_t rows, int64_t depth, const float* gains, RowFacts& facts,
                     int64_t first);

  // Finds the terms of rows that are scaled already.
  void (*row_terms)(const float* data, int64_t pitch, int64_t rows, int64_t depth, RowFacts& facts);

  // Raises peaks[k] to the largest weight in row k, each taken relative to its column's largest.
  void (*row_peaks)(const float* weights, int64_t width, int64_t depth, float* peaks);

  // Divides a panel's rows by the gains, scales its columns to `size` and fills its header.
  // Returns whether its columns are dense enough for the mixed product.
  bool (*scale_panel)(float* panel, int64_t width, int64_t depth, const float* gains, float size);
};

const BalanceRoutines& balance_routines();

// The gain of input channel `index`, whose weights have this peak. It is 0 if they are all zero.
float channel_gain(float peak, int64_t index);

}  // namespace lamina::cpu
