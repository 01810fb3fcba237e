#include <utility>

#include "backends/cpu/ops/copy_matrix.h"
#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/matmul.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/ops/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRows = 6;
constexpr int kVectors = kRegisters / 8;
constexpr int64_t kPanelWidth = kVectors * kLanes;
constexpr int64_t kPanelDepth = 128;
constexpr int64_t kRowsPerPanel = 32 * kRows;

// Multiplies up to kRows rows of `a` by a packed panel, and stores the result or adds it to `y`.
void multiply(const float* a, Steps a_steps, const float* panel, int64_t depth, float* y,
              Steps y_steps, int64_t rows, int64_t columns, bool adds) {
  std::array<const float*, kRows> lines{};
  std::array<std::array<Vec, kVectors>, kRows> sums{};
  LAMINA_UNROLL for (int64_t row = 0; row < kRows; ++row) {
    lines[row] = a + std::min(row, rows - 1) * a_steps.row;
    LAMINA_UNROLL for (Vec& sum : sums[row]) sum = zero();
  }
  for (int64_t k = 0; k < depth; ++k, panel += kPanelWidth) {
    LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
      const Vec factor = splat(lines[row][k * a_steps.column]);
      LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) {
        sums[row][i] = hn::MulAdd(factor, load(panel + i * kLanes), sums[row][i]);
      }
    }
  }
  std::array<std::array<float, kPanelWidth>, kRows> results;
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) store(sums[row][i], &results[row][i * kLanes]);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      float* to = y + row * y_steps.row + i * y_steps.column;
      const Vec earlier = adds ? load_strided(to, y_steps.column, columns - i) : zero();
      store_strided(load(&results[row][i]) + earlier, to, y_steps.column, columns - i);
    }
  }
}

Matrices matrices_of(const View& y, const View& a, const View& b) {
  Shape batch = y.shape;
  const int64_t rows = std::exchange(batch.end()[-2], 1);
  const int64_t columns = std::exchange(batch.back(), 1);
  return {merge_axes(batch, {y.strides, broadcast_strides(a, batch), broadcast_strides(b, batch)}),
          {rows, {y.strides.end()[-2], a.strides.end()[-2], 0}},
          {columns, {y.strides.back(), 0, b.strides.back()}}};
}

// Both operands change from run to run, so each tile packs its own panels of the right one.
class MatMulKernel final : public OpKernel {
 public:
  MatMulKernel(const Task& task, Context& context)
      : OpKernel("matmul", task, context),
        tiling_(matrices_of(output_view(), input_view(0), input_view(1)), kRowsPerPanel,
                kPanelWidth),
        depth_(input_view(0).shape.back()),
        a_steps_{tiling_.matrices().rows.strides[1], input_view(0).strides.back()},
        b_steps_{input_view(1).strides.end()[-2], tiling_.matrices().columns.strides[2]} {}

  void run(const Buffers& buffers) const override {
    share(tiling_.count(), tiling_.tile_size() * (1 + depth_ / 8), [&](int64_t begin, int64_t end) {
      alignas(64) std::array<float, kPanelDepth * kPanelWidth> panel{};
      tiling_.for_each(begin, end, [&](const Tile& tile) {
        compute(input(buffers, 0) + tile.at[1], input(buffers, 1) + tile.at[2],
                buffers.output() + tile.at[0], tile, panel.data());
      });
    });
  }

 private:
  void compute(const float* a, const float* b, float* y, const Tile& tile, float* panel) const {
    const Steps y_steps = tiling_.matrices().steps(0);
    for (int64_t k = 0; k < depth_; k += kPanelDepth) {
      const int64_t depth = std::min(kPanelDepth, depth_ - k);
      copy_(b + k * b_steps_.row, b_steps_, panel, {kPanelWidth, 1}, depth, tile.columns);
      for (int64_t row = 0; row < tile.rows; row += kRows) {
        multiply(a + row * a_steps_.row + k * a_steps_.column, a_steps_, panel, depth,
                 y + row * y_steps.row, y_steps, std::min<int64_t>(kRows, tile.rows - row),
                 tile.columns, k > 0);
      }
    }
  }

  CopyMatrix copy_ = cpu::matrix_copier(DType::f32);
  Tiling tiling_;
  int64_t depth_;
  Steps a_steps_;
  Steps b_steps_;
};

}  // namespace

std::unique_ptr<HostKernel> make_matmul(const Task& task, Context& context) {
  if (task.inputs[0]->view.size() == 0) return nullptr;
  return std::make_unique<MatMulKernel>(task, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_matmul);
std::unique_ptr<HostKernel> make_matmul(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_matmul)(task, context);
}

}  // namespace lamina::cpu
#endif
