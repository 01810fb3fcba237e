#pragma once

#include "backends/cpu/conv/choice.h"
#include "backends/cpu/conv/gemm.h"
#include "backends/cpu/conv/staging.h"
#include "backends/cpu/topology.h"

namespace lamina::cpu {

// What the direct and Winograd kernels share: the packed weights, and a grid of jobs that each take
// a block of rows through some panels in a worker's own scratch. A row is a pixel or a tile.
class GemmConv : public PackedKernel, public TeamKernel {
 public:
  // A problem as the algorithm sees it, which is after staging if it has that.
  struct Setup {
    Setup(const ConvProblem& original, const ConvChoice& chosen, ThreadPool& threads);

    std::optional<Staging> staging;
    ConvProblem problem;
    double nominal_multiply_adds;
    ConvChoice choice;
    ThreadPool& pool;
  };

  void run(const Buffers& buffers) const final;
  int team_size() const final { return team_; }
  void run_member(const Buffers& buffers, int member, int worker) const final;

 protected:
  struct Job {
    const std::byte* input;
    Range rows;
    Range panels;
    float* scratch;
    const float* weights_after;  // the first that this worker needs next
  };

  // `grid` is the rows down and across one image.
  GemmConv(const Setup& setup, Pair grid, std::vector<PackedWeights::Matrix> matrices);

  virtual void run_job(const Buffers& buffers, const Job& job, Gemm& gemm) const = 0;
  virtual int64_t scratch_floats() const = 0;  // of one worker

  KernelInfo describe(const std::string& algorithm) const;

  int64_t rows() const { return problem_.batch * grid_[0] * grid_[1]; }
  int64_t block_rows() const;   // at most
  int64_t widest_part() const;  // in floats

  ConvProblem problem_;
  ThreadPool& pool_;
  Epilogue epilogue_;
  PackedWeights weights_;
  const BalanceRoutines& balance_ = balance_routines();
  NarrowRows narrow_rows_ = narrow_routines(weights_.product()).rows;

 private:
  // Lines, numbered through the batch, and columns of a picture.
  struct Area {
    Range lines;
    Range columns;
  };

  // Returns the multiply-adds of vectors that it skipped.
  int64_t start_job(const Buffers& buffers, int64_t job, int member, int worker) const;
  Range jobs_of(int member) const {
    return Range{0, row_blocks_ * column_parts_}.piece(member, team_);
  }
  Range block(int64_t index) const;
  Range part(int64_t index) const {
    return Range{0, std::ssize(weights_.panels())}.piece(index, column_parts_);
  }
  Area outputs_of(Range rows) const;
  Area inputs_of(Range rows) const;
  void look_ahead(const Buffers& buffers, Range rows, Range next, Range panels,
                  Lookahead& lookahead) const;

  TileSets tiles_;
  std::optional<Staging> staging_;
  double nominal_multiply_adds_;
  Pair tile_;
  Pair grid_;
  int team_;
  int64_t column_parts_;
  int64_t row_blocks_;
  int64_t staged_floats_ = 0;
  // By each member of the team in the latest run, so that its ceiling is known.
  mutable std::vector<std::atomic<int64_t>> skipped_;
  bool weights_stay_cached_ = weights_.bytes() <= caches().l2_bytes / 3;
};

std::unique_ptr<PackedKernel> make_direct(const GemmConv::Setup& setup);
std::unique_ptr<PackedKernel> make_winograd(const GemmConv::Setup& setup);

}  // namespace lamina::cpu
