#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/resize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Writes one pixel. A cell with no weight is left out, so that an infinity there makes no NaN.
HWY_INLINE void blend(const float* top, const float* bottom, float down,
                      const Resize::Sample& across, int64_t pitch, float* to, int64_t channels) {
  const int64_t left = across.low * pitch;
  const int64_t right = across.high * pitch;
  const float fraction = across.fraction;
  for (int64_t i = 0; i < channels; i += kLanes) {
    const auto along = [&](const float* row) HWY_ATTR {
      const Vec low = load(row + left + i, channels - i);
      if (fraction == 0) return low;
      const Vec high = load(row + right + i, channels - i);
      return hn::MulAdd(high, splat(fraction), low * splat(1 - fraction));
    };
    Vec value = along(top);
    if (down != 0) value = hn::MulAdd(along(bottom), splat(down), value * splat(1 - down));
    store(value, to + i, channels - i);
  }
}

class ResizeKernel final : public OpKernel {
 public:
  ResizeKernel(const Task& task, const Resize& op, Context& context)
      : OpKernel(op.mode == Resize::Mode::linear ? "resize linear" : "resize nearest", task,
                 context),
        op_(op) {}

  void load() override {
    for (int64_t column = 0; column < op_.size[1]; ++column) {
      columns_.push_back(op_.sample(1, column, input_view().shape[3]));
    }
  }

  void run(const Buffers& buffers) const override {
    const Shape& out = output_view().shape;
    share(out[0] * out[2], out[1] * out[3], [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) resize_row(input(buffers), buffers.output(), row);
    });
  }

 private:
  HWY_FLATTEN void resize_row(const float* x, float* y, int64_t row) const {
    const Shape& in = input_view().shape;
    const int64_t x_pitch = row_pitch(input_view(), 1);
    const int64_t y_pitch = row_pitch(output_view(), 1);
    const int64_t row_size = in[3] * x_pitch;
    const Resize::Sample down = op_.sample(0, row % op_.size[0], in[2]);
    x += row / op_.size[0] * in[2] * row_size;
    y += row * op_.size[1] * y_pitch;
    for (const Resize::Sample& across : columns_) {
      blend(x + down.low * row_size, x + down.high * row_size, down.fraction, across, x_pitch, y,
            in[1]);
      y += y_pitch;
    }
  }

  Resize op_;
  std::vector<Resize::Sample> columns_;
};

}  // namespace

std::unique_ptr<HostKernel> make_resize(const Task& task, Context& context) {
  return std::make_unique<ResizeKernel>(task, std::get<Resize>(task.op), context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_resize);
std::unique_ptr<HostKernel> make_resize(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_resize)(task, context);
}

}  // namespace lamina::cpu
#endif
