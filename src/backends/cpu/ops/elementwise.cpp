#include <tuple>
#include <utility>

#include "backends/cpu/gradient/gradient.h"
#include "backends/cpu/ops/arithmetic.h"
#include "backends/cpu/ops/copy_matrix.h"
#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"

namespace lamina::cpu {
namespace {

Activation activation_of(const Op& op) {
  if (const auto* unary = std::get_if<Unary>(&op)) return unary->function;
  if (const auto* back = std::get_if<ActivationGradient>(&op)) return back->function;
  if (const auto* binary = std::get_if<Binary>(&op)) return binary->activation;
  return std::get<Affine>(op).activation;
}

Matrices matrices_of(const Task& task) {
  const View& y = task.outputs[0];
  std::vector<Strides> strides{y.strides};
  const size_t inputs = std::holds_alternative<Unary>(task.op)    ? 1
                        : std::holds_alternative<Affine>(task.op) ? 3
                                                                  : 2;
  for (size_t index = 0; index < inputs; ++index) {
    strides.push_back(broadcast_strides(task.inputs[index]->view, y.shape));
  }
  return find_matrices(y.shape, strides);
}

// A dense copy of one operand's tile. A broadcast operand keeps it from tile to tile.
struct Stage {
  alignas(64) std::array<float, Tiling::kTileSize> values;
  std::tuple<const float*, int64_t, int64_t> holds{};
};

// Works tile by tile. An operand whose layout does not suit vectors passes through a stage.
class ElementwiseKernel final : public OpKernel {
 public:
  ElementwiseKernel(const Task& task, Context& context)
      : OpKernel("elementwise", task, context),
        activation_(activation_of(task.op)),
        arithmetic_(std::holds_alternative<ActivationGradient>(task.op)
                        ? activation_gradient()
                        : choose_arithmetic(task.op)),
        tiling_(matrices_of(task)),
        joins_rows_(is_dense(0) &&
                    (tiling_.matrices().columns.size < kShortRow || has_ragged_rows())) {
    const bool may_repeat =
        std::holds_alternative<Binary>(task.op) || std::holds_alternative<Affine>(task.op);
    for (size_t operand = 0; operand < staged_.size(); ++operand) {
      const Steps steps = tiling_.matrices().steps(operand);
      const bool contiguous = joins_rows_ ? is_dense(operand) : steps.column == 1;
      const bool repeats = steps.column == 0 && (!joins_rows_ || steps.row == 0);
      staged_[operand] = !contiguous && !(repeats && may_repeat);
    }
  }

  void run(const Buffers& buffers) const override {
    const std::array inputs{input(buffers, 0), input(buffers, 1), input(buffers, 2)};
    share(tiling_.count(), tiling_.tile_size(), [&](int64_t begin, int64_t end) {
      Stages stages;
      tiling_.for_each(begin, end,
                       [&](const Tile& tile) { compute(tile, inputs, buffers.output(), stages); });
    });
  }

 private:
  using Stages = std::array<Stage, Offsets().size()>;

  // Rows shorter than this would leave many lanes idle, so a tile is computed as one long row.
  static constexpr int64_t kShortRow = 16;

  bool is_dense(size_t operand) const {
    const Matrices& matrices = tiling_.matrices();
    const Steps steps = matrices.steps(operand);
    return steps.column == 1 && steps.row == matrices.columns.size;
  }

  // Rows that end within a vector are joined too, as for a PReLU of 28 channels, if that only takes
  // repeating one row. In place, each row's first load would wait for the masked store before it.
  bool has_ragged_rows() const {
    const Matrices& matrices = tiling_.matrices();
    for (size_t operand = 1; operand < Offsets().size(); ++operand) {
      if (!is_dense(operand) && matrices.steps(operand).row != 0) return false;
    }
    return matrices.columns.size % kShortRow != 0 && matrices.columns.size < 8 * kShortRow;
  }

  void compute(const Tile& tile, const std::array<const float*, 3>& inputs, float* output,
               Stages& stages) const {
    const Matrices& matrices = tiling_.matrices();
    const Steps dense{tile.columns, 1};
    ArithmeticBlock block{.output = staged_[0] ? stages[0].values.data() : output + tile.at[0],
                          .output_pitch = staged_[0] ? dense.row : matrices.steps(0).row,
                          .rows = joins_rows_ ? 1 : tile.rows,
                          .columns = joins_rows_ ? tile.rows * tile.columns : tile.columns};
    for (size_t index = 0; index < inputs.size() && inputs[index] != nullptr; ++index) {
      const float*& from = block.inputs[index] = inputs[index] + tile.at[index + 1];
      Steps& steps = block.steps[index] = matrices.steps(index + 1);
      if (!staged_[index + 1]) continue;
      Stage& stage = stages[index + 1];
      const std::tuple wanted{from, tile.rows, tile.columns};
      if (std::exchange(stage.holds, wanted) != wanted) {
        copy_(from, steps, stage.values.data(), dense, tile.rows, tile.columns);
      }
      from = stage.values.data();
      steps = dense;
    }
    arithmetic_(block, activation_);
    if (staged_[0]) {
      copy_(block.output, dense, output + tile.at[0], matrices.steps(0), tile.rows, tile.columns);
    }
  }

  Activation activation_;
  Arithmetic arithmetic_;
  CopyMatrix copy_ = matrix_copier(DType::f32);
  Tiling tiling_;
  bool joins_rows_;
  std::array<bool, Offsets().size()> staged_{};
};

}  // namespace

std::unique_ptr<HostKernel> make_elementwise(const Task& task, Context& context) {
  if (task.outputs[0].dtype != DType::f32) return nullptr;
  return std::make_unique<ElementwiseKernel>(task, context);
}

}  // namespace lamina::cpu
