#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/regions.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/ops/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// One channels-last image of the input.
struct Image {
  const float* first;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t pitch;

  const float* pixel(int64_t row, int64_t column) const {
    return first + (row * width + column) * pitch;
  }
};

using Edges = std::array<float, 4>;  // left, top, right, bottom

HWY_FLATTEN void pool_bin(const RoiPool& op, const Image& x, const Edges& edges, Pair bin,
                          float* y) {
  const auto [top, bottom] = op.cells(0, bin[0], edges[1], edges[3], x.height);
  const auto [left, right] = op.cells(1, bin[1], edges[0], edges[2], x.width);
  for (int64_t i = 0; i < x.channels; i += kLanes) {
    Vec peak = splat(top < bottom && left < right ? Maximum::kNeutral : 0);
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) {
        peak = larger(peak, load(x.pixel(row, column) + i, x.channels - i));
      }
    }
    store(peak, y + i, x.channels - i);
  }
}

HWY_FLATTEN void pool_bin(const RoiAlign& op, const Image& x, const Edges& edges, Pair bin,
                          float* y) {
  const RoiAlign::Grid rows = op.grid(0, bin[0], edges[1], edges[3]);
  const RoiAlign::Grid columns = op.grid(1, bin[1], edges[0], edges[2]);
  std::fill_n(y, x.channels, 0.0F);
  for (int64_t down = 0; down < rows.count; ++down) {
    const auto row = rows.point(down, x.height);
    for (int64_t across = 0; row && across < columns.count; ++across) {
      const auto column = columns.point(across, x.width);
      if (!column) continue;
      const Vec share = splat(1 / static_cast<float>(rows.count * columns.count));
      for (int64_t i = 0; i < x.channels; i += kLanes) {
        const int64_t count = x.channels - i;
        const auto along = [&](int64_t source_row) HWY_ATTR {
          const Vec low = load(x.pixel(source_row, column->low) + i, count);
          const Vec high = load(x.pixel(source_row, column->high) + i, count);
          return hn::MulAdd(high - low, splat(column->fraction), low);
        };
        const Vec upper = along(row->low);
        const Vec value = hn::MulAdd(along(row->high) - upper, splat(row->fraction), upper);
        store(hn::MulAdd(value, share, load(y + i, count)), y + i, count);
      }
    }
  }
}

template <class Pooling>
class RegionKernel final : public OpKernel {
 public:
  RegionKernel(const Task& task, Context& context)
      : OpKernel("regions", task, context), op_(std::get<Pooling>(task.op)) {}

  void run(const Buffers& buffers) const override {
    const Shape& in = input_view().shape;
    const int64_t x_pitch = row_pitch(input_view(), 1);
    const int64_t y_pitch = row_pitch(output_view(), 1);
    const int64_t bins = op_.size[0] * op_.size[1];
    share(output_view().shape[0], bins * in[1], [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const float* region = input(buffers, 1) + index * 5;
        const int64_t start = region_image(region[0], in[0]) * in[2] * in[3] * x_pitch;
        const Image image{input(buffers) + start, in[2], in[3], in[1], x_pitch};
        for (int64_t bin = 0; bin < bins; ++bin) {
          pool_bin(op_, image, {region[1], region[2], region[3], region[4]},
                   {bin / op_.size[1], bin % op_.size[1]},
                   buffers.output() + (index * bins + bin) * y_pitch);
        }
      }
    });
  }

 private:
  Pooling op_;
};

}  // namespace

std::unique_ptr<HostKernel> make_regions(const Task& task, Context& context) {
  if (std::holds_alternative<RoiPool>(task.op)) {
    return std::make_unique<RegionKernel<RoiPool>>(task, context);
  }
  return std::make_unique<RegionKernel<RoiAlign>>(task, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_regions);
std::unique_ptr<HostKernel> make_regions(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_regions)(task, context);
}

}  // namespace lamina::cpu
#endif
