#pragma once

#include <array>
#include <cstdint>

// The mixed product adds activations to weights, so it loses as many digits as their sizes differ.
// Three exact scalings by powers of two bring them together:
//  - each input channel has a gain, the typical size of its weights. Its sign is pseudo-random, so
//    that the terms of positive activations cancel and the sums stay small;
//  - each column of weights is scaled to a root mean square near kWeightSize;
//  - each row of activations is scaled, on its own, to a largest magnitude between 1 and 2.
//
// The error is then small against a row's largest entry times a column's typical weight. A plain
// sum does better where large entries meet only small weights, so it takes over for a row that a
// few entries dominate (a "spiky" row), and for a panel whose columns have holes.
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

// Gives the geometric mean of the weights in a row that are not zero, each against its column's
// largest. Unlike a maximum, no single filter decides it. The sums are exact in any order.
struct RowSize {
  int64_t exponents = 0;
  int64_t weights = 0;

  RowSize operator+(const RowSize& other) const {
    return {exponents + other.exponents, weights + other.weights};
  }
};

struct BalanceRoutines {
  RowScale (*measure_patch)(const Patch& patch, int64_t depth, const float* gains);

  // Writes scaled rows, in whole vectors, to `to`, which may be `from`. Their facts start at
  // `first`.
  void (*scale_rows)(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                     int64_t rows, int64_t depth, const float* gains, RowFacts& facts,
                     int64_t first);

  // Finds the terms of rows that are scaled already.
  void (*row_terms)(const float* data, int64_t pitch, int64_t rows, int64_t depth, RowFacts& facts);

  // Adds each row of a panel's filters to that row's size.
  void (*add_row_sizes)(const float* filters, int64_t width, int64_t depth, RowSize* sizes);

  // Divides a panel's rows by the gains, scales its columns to `size` and fills its header.
  // Returns whether its columns are free of holes.
  bool (*scale_panel)(float* panel, int64_t width, int64_t depth, const float* gains, float size);
};

const BalanceRoutines& balance_routines();

// The gain of input channel `index`. It is 0 if all its weights are.
float channel_gain(RowSize size, int64_t index);

}  // namespace lamina::cpu
