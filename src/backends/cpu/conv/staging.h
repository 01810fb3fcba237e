#pragma once

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/ops/copy_matrix.h"

namespace lamina::cpu {

// Copies the part of the input that a job needs into its scratch, padded and channels-last. A
// planar input needs that, and with few channels it makes each row of a window one run. Staging can
// also split the input into its phases: each block of stride x stride pixels becomes one pixel with
// that many times the channels, which turns a strided convolution into one of stride 1 with a
// smaller window, fit for Winograd's algorithm.
class Staging {
 public:
  Staging(const ConvProblem& problem, bool phases);

  static bool is_needed(const ConvProblem& problem, bool phases) {
    const bool thin = problem.channels <= kMaxPlanarChannels && problem.groups == 1;
    return phases || problem.is_planar() || (thin && problem.window.is_padded());
  }

  // The convolution that gives the same outputs from the staged input.
  const ConvProblem& staged() const { return staged_; }

  // The staged channels whose filters reach the last row, or the last column, of their window.
  Range channels_reaching(bool last_row, bool last_column) const;

  int64_t scratch_floats(int64_t lines) const;

  // Stages some columns of some lines, which are numbered through the whole batch. Returns where
  // the staged input would begin if all of it were there.
  const std::byte* stage(const std::byte* input, Range lines, Range columns,
                         std::byte* scratch) const;

  // Adds the input of these lines.
  void look_ahead(const std::byte* input, Range lines, Lookahead& lookahead) const;

 private:
  struct Source {
    const std::byte* data;  // the first channel of the first real pixel
    Range columns;          // the staged ones that are real
  };

  int64_t bytes(int64_t elements) const { return elements * problem_.input_bytes(); }
  int64_t line_bytes() const { return bytes(staged_.input_size[1] * staged_.input_pitch); }
  Source source_of(const std::byte* input, int64_t line, Pair phase, Range columns) const;
  void stage_pixels(const std::byte* input, int64_t line, Range columns, std::byte* out) const;
  void stage_planes(const std::byte* input, int64_t line, Range columns, std::byte* planes,
                    std::byte* out) const;

  ConvProblem problem_;
  ConvProblem staged_;
  Pair block_;
  std::vector<Pair> phases_;  // in the order of the staged channels
  CopyMatrix copy_ = matrix_copier(problem_.input_type());
};

}  // namespace lamina::cpu
