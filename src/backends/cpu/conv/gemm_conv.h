#pragma once

#include "backends/cpu/conv/choice.h"
#include "backends/cpu/conv/gemm.h"

namespace lamina::cpu {

// What the direct and Winograd kernels share: the packed weights, and a grid of jobs that each take
// some rows (pixels or tiles) through some panels in a worker's own scratch.
class GemmConv : public PackedKernel {
 public:
  void run(const Buffers& buffers) const final;

 protected:
  struct Job {
    Range rows;
    Range panels;
    Range next_rows;  // of the job that this worker will most likely do next; may be empty
    float* scratch;
  };

  GemmConv(ConvProblem problem, const ConvChoice& choice, ThreadPool& pool, int64_t rows,
           int64_t matrices, int64_t depth);

  virtual void run_job(const Buffers& buffers, const Job& job) const = 0;
  virtual int64_t scratch_floats() const = 0;  // of one worker

  // `multiply_adds` are those that the algorithm does, before the mixed product.
  KernelInfo describe(const std::string& algorithm, double multiply_adds) const;

  int64_t block_rows() const { return ceil_div(rows_, row_blocks_); }
  Range part_panels(int64_t part) const {
    return Range{0, std::ssize(gemm_.panels())}.piece(part, column_parts_);
  }
  // The weights to fetch at the end of a job: its own first, or the next layer's.
  const float* weights_after(const Job& job) const;

  ConvProblem problem_;
  ThreadPool& pool_;
  Gemm gemm_;
  int64_t rows_;
  int64_t row_blocks_;
  int64_t column_parts_;
};

std::unique_ptr<PackedKernel> make_direct(const ConvProblem& problem, const ConvChoice& choice,
                                          ThreadPool& pool);
std::unique_ptr<PackedKernel> make_winograd(const ConvProblem& problem, const ConvChoice& choice,
                                            ThreadPool& pool);

}  // namespace lamina::cpu
