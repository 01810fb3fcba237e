#pragma once

#include "backends/cpu/conv/choice.h"
#include "backends/cpu/conv/staging.h"

namespace lamina::cpu {

inline constexpr double kWakeCycles = 2500;  // to start the other threads and wait for them

// Estimates the time of one algorithm, in cycles of a core that does two vector multiply-adds in
// each. Its constants were fitted to layer timings on Zen 5.
class CostModel {
 public:
  CostModel(const ConvProblem& problem, const std::optional<Staging>& staging,
            const ConvChoice& choice, const Machine& machine);

  int64_t rows() const { return rows_; }
  int64_t strips() const { return strips_; }

  double cycles(int64_t row_blocks, int64_t column_parts) const;
  double least_cycles() const;  // with any grid

 private:
  void describe_direct(const ConvProblem& problem);
  void describe_winograd(const ConvProblem& problem, const std::optional<Staging>& staging,
                         Pair tile);
  double vectors(int64_t floats) const;
  double product_cycles(double rows, double strips, double turns) const;
  double memory_cycles(double rows, double parts, double turns) const;

  double rounding_cycles(int64_t floats) const;

  Machine machine_;
  Product product_;
  bool exact_;  // the input is the product's own integers
  bool mixed_;
  int64_t strips_;
  int64_t rows_ = 0;  // pixels or tiles
  double matrices_ = 1;
  double depth_ = 0;           // in words
  double packing_cycles_ = 0;  // of one thread, if the weights come with each run
  double term_cycles_;         // for one word of one strip of one row
  double memory_rate_;         // bytes that a thread gets in a cycle

  // The rest is for one row.
  double prepare_cycles_ = 0;  // to make its operands; every column part repeats that
  double prepare_shares_ = 1;  // unless the parts have groups of their own, up to this many
  double finish_cycles_ = 0;   // for each strip, after its sums
  double input_bytes_;
  double output_bytes_;
  double cached_bytes_ = 0;  // that a job holds while it runs
};

}  // namespace lamina::cpu
