#include "backends/cpu/conv/gemm_conv.h"

namespace lamina::cpu {

GemmConv::GemmConv(ConvProblem problem, const ConvChoice& choice, ThreadPool& pool, int64_t rows,
                   int64_t matrices, int64_t depth)
    : problem_(std::move(problem)),
      pool_(pool),
      gemm_(problem_, matrices, depth, choice.product),
      rows_(rows),
      row_blocks_(std::clamp(choice.row_blocks, ceil_div(rows, kMaxBlockRows), rows)),
      column_parts_(std::min(choice.column_parts, std::ssize(gemm_.panels()))) {}

void GemmConv::run(const Buffers& buffers) const {
  const int64_t jobs = row_blocks_ * column_parts_;
  const int64_t floats = scratch_floats();
  pool_.run(jobs, [&](int64_t job, int worker) {
    const Range all{0, rows_};
    const int64_t block = job % row_blocks_;
    const bool continues =
        block + 1 < row_blocks_ && job + 1 != jobs * (worker + 1) / pool_.threads();
    run_job(buffers, {all.piece(block, row_blocks_), part_panels(job / row_blocks_),
                      continues ? all.piece(block + 1, row_blocks_) : Range{},
                      reinterpret_cast<float*>(buffers.scratch) + worker * floats});
  });
}

KernelInfo GemmConv::describe(const std::string& algorithm, double multiply_adds) const {
  const double mixed = gemm_.mixed_share();
  return {algorithm + (mixed > 0 ? " mixed" : ""),
          scratch_floats() * sizeof(float) * pool_.threads(), gemm_.weight_bytes(),
          problem_.multiply_adds() / multiply_adds / (1 - mixed / 3)};
}

const float* GemmConv::weights_after(const Job& job) const {
  if (job.next_rows.size() > 0) return gemm_.panel_data(0, 0, job.panels.begin);
  return gemm_.panel_data(0, 0, 0) + gemm_.weight_bytes() / sizeof(float);
}

}  // namespace lamina::cpu
