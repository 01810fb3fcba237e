#include "backends/reference/selection.h"

#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"
#include "backends/cpu/ops/tiling.h"

namespace lamina::cpu {
namespace {

using reference::Ranked;

class TopKKernel final : public OpKernel {
 public:
  TopKKernel(const Task& task, Context& context)
      : OpKernel("top k", task, context), op_(std::get<TopK>(task.op)) {
    Shape lines = output_view().shape;
    lines[op_.axis] = 1;
    lines_ = merge_axes(lines, {output_view().strides, input_view().strides}, 1);
  }

  void run(const Buffers& buffers) const override {
    if (op_.count > 1) {
      return rank(buffers, 0, volume(lines_),
                  {reinterpret_cast<Ranked*>(buffers.scratch), static_cast<size_t>(op_.count)});
    }
    share(volume(lines_), input_view().shape[op_.axis], [&](int64_t begin, int64_t end) {
      std::array<Ranked, 1> best{};
      rank(buffers, begin, end, best);
    });
  }

 private:
  size_t scratch_bytes() const override { return op_.count > 1 ? op_.count * sizeof(Ranked) : 0; }

  void rank(const Buffers& buffers, int64_t begin, int64_t end, std::span<Ranked> best) const {
    const View& x = input_view();
    const float* scores = input(buffers);
    auto* indices = reinterpret_cast<int64_t*>(buffers.outputs[0]);
    const int64_t step = output_view().strides[op_.axis];
    for (int64_t line = begin; line < end; ++line) {
      const Offsets at = locate(lines_, line);
      reference::rank_line(op_, scores + at[1], x.strides[op_.axis], x.shape[op_.axis], best);
      for (int64_t i = 0; i < op_.count; ++i) indices[at[0] + i * step] = best[i].index;
    }
  }

  TopK op_;
  Axes lines_;
};

// Reads the inputs that kInputs numbers where they lie, and writes rows of T.
template <class Selector, class T, size_t... kInputs>
class BoxKernel final : public OpKernel {
 public:
  BoxKernel(const Task& task, Context& context)
      : OpKernel("suppression", task, context), op_(std::get<Selector>(task.op)) {}

  void run(const Buffers& buffers) const override {
    const reference::Array<T> rows{reinterpret_cast<T*>(buffers.outputs[0]), output_view()};
    *reinterpret_cast<int64_t*>(buffers.outputs[1]) =
        reference::select(op_, reference::Floats{input(buffers, kInputs), input_view(kInputs)}...,
                          rows, buffers.scratch);
  }

 private:
  size_t scratch_bytes() const override {
    return reference::selection_bytes(op_, input_view(1).shape);
  }

  Selector op_;
};

}  // namespace

std::unique_ptr<HostKernel> make_selection(const Task& task, Context& context) {
  if (std::holds_alternative<TopK>(task.op)) return std::make_unique<TopKKernel>(task, context);
  if (std::holds_alternative<NonMaxSuppression>(task.op)) {
    return std::make_unique<BoxKernel<NonMaxSuppression, int64_t, 0, 1>>(task, context);
  }
  return std::make_unique<BoxKernel<DetectionOutput, float, 0, 1, 2>>(task, context);
}

}  // namespace lamina::cpu
