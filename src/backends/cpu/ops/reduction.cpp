#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/reduction.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/ops/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Calls `compute` for each walk over the lines that run along `axes`.
class LinesKernel : public OpKernel {
 public:
  void run(const Buffers& buffers) const final {
    const Tiling& tiling = lines_.tiling();
    share(tiling.count(), tiling.tile_size() * length_, [&](int64_t begin, int64_t end) {
      tiling.for_each(begin, end,
                      [&](const Tile& tile) { compute(buffers, lines_.walk(tile), tile.at); });
    });
  }

 protected:
  LinesKernel(std::string name, const Task& task, Context& context, const std::vector<int>& axes)
      : OpKernel(std::move(name), task, context),
        pieces_(loops(axes, true)),
        length_(volume(pieces_)),
        lines_(take(pieces_), loops(axes, false)) {}

  virtual void compute(const Buffers& buffers, Walk walk, const Offsets& at) const = 0;

  // Where the axes do not merge into one, a line is in several pieces.
  const Axes& pieces() const { return pieces_; }
  float length() const { return static_cast<float>(length_); }

 private:
  // The loops over `axes`, or over all others. Any further input has a value for each cell of a
  // line.
  Axes loops(const std::vector<int>& axes, bool inside) const {
    Shape shape = input_view().shape;
    std::vector<Strides> strides{output_view().strides, input_view().strides};
    strides.resize(Offsets().size(), Strides(shape.size(), 0));
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const bool listed = std::find(axes.begin(), axes.end(), axis) != axes.end();
      if (listed != inside) shape[axis] = 1;
      if (output_view().shape[axis] == 1) strides[0][axis] = 0;
      for (const size_t index : {1, 2}) {
        if (listed && task().input(index)) strides[index + 1][axis] = input_view(index).strides[0];
      }
    }
    return merge_axes(shape, strides, 1);
  }

  Axes pieces_;
  int64_t length_;
  Lines lines_;
};

template <class Fold>
class ReduceKernel final : public LinesKernel {
 public:
  ReduceKernel(const Task& task, const Reduce& op, Context& context)
      : LinesKernel("reduce", task, context, op.axes),
        divisor_(op.kind == Reduce::Kind::mean ? length() : 1) {}

 private:
  void compute(const Buffers& buffers, Walk walk, const Offsets& at) const override {
    Bundle totals = Walk::fold_pairwise<Fold>(0, volume(pieces()), [&](int64_t piece) HWY_ATTR {
      const auto x = walk.strand(input(buffers) + at[1] + locate(pieces(), piece)[1], 1);
      return walk.fold<Fold>([x](const Spot& spot) HWY_ATTR { return x.get(spot); });
    });
    walk.map_totals(totals, [&](Vec total) HWY_ATTR { return total / splat(divisor_); });
    walk.store_totals(totals, buffers.output() + at[0]);
  }

  float divisor_;
};

class SoftmaxKernel final : public LinesKernel {
 public:
  SoftmaxKernel(const Task& task, const Softmax& op, Context& context)
      : LinesKernel("softmax", task, context, {op.axis}), logarithm_(op.logarithm) {}

 private:
  HWY_FLATTEN void compute(const Buffers& buffers, Walk walk, const Offsets& at) const override {
    const auto x = walk.strand(input(buffers) + at[1], 1);
    const auto y = walk.strand(buffers.output() + at[0], 0);
    const Bundle peak = walk.fold<Maximum>([x](const Spot& spot) HWY_ATTR { return x.get(spot); });
    const auto shifted = [=](const Spot& spot) HWY_ATTR { return x.get(spot) - peak[spot.vector]; };
    if (logarithm_) return write_logarithms(walk, shifted, y);
    Bundle sum = walk.fold<Sum>([=](const Spot& spot) HWY_ATTR {
      const Vec power = exponential(shifted(spot));
      y.set(spot, power);
      return power;
    });
    walk.map_totals(sum, [&](Vec total) HWY_ATTR { return splat(1) / total; });
    walk.for_each([&](const Spot& spot) HWY_ATTR { y.set(spot, y.get(spot) * sum[spot.vector]); });
  }

  // Sums all but the peak's own 1, beside which small terms would be lost.
  template <class Shifted>
  static void write_logarithms(const Walk& walk, const Shifted& shifted, const Strand<float>& y) {
    const Bundle peaks = walk.fold<Sum>([=](const Spot& spot) HWY_ATTR {
      return hn::IfThenElseZero(shifted(spot) == zero(), splat(1));
    });
    Bundle rest = walk.fold<Sum>([=](const Spot& spot) HWY_ATTR {
      const Vec exponent = shifted(spot);
      return hn::IfThenZeroElse(exponent == zero(), exponential(exponent));
    });
    for (int i = 0; i < kBundleVectors; ++i) rest[i] = rest[i] + (peaks[i] - splat(1));
    walk.map_totals(rest, [&](Vec total) HWY_ATTR {
      return hn::IfThenElse(hn::IsNaN(total), total, hn::Log1p(kFloats, total));
    });
    walk.for_each([&](const Spot& spot)
                      HWY_ATTR { y.set(spot, shifted(spot) - rest[spot.vector]); });
  }

  bool logarithm_;
};

class LayerNormKernel final : public LinesKernel {
 public:
  LayerNormKernel(const Task& task, const LayerNorm& op, Context& context)
      : LinesKernel("layer norm", task, context, {op.axis}), epsilon_(op.epsilon) {}

 private:
  HWY_FLATTEN void compute(const Buffers& buffers, Walk walk, const Offsets& at) const override {
    static constexpr std::array kAbsent{1.0F, 0.0F};
    const auto parameter = [&](size_t index) HWY_ATTR {
      const float* values = input(buffers, index);
      return walk.strand(values != nullptr ? values : &kAbsent[index - 1], index + 1);
    };
    const auto x = walk.strand(input(buffers) + at[1], 1);
    const auto y = walk.strand(buffers.output() + at[0], 0);
    const auto scale = parameter(1);
    const auto shift = parameter(2);

    Bundle mean = walk.fold<Sum>([x](const Spot& spot) HWY_ATTR { return x.get(spot); });
    walk.map_totals(mean, [&](Vec sum) HWY_ATTR { return sum / splat(length()); });
    Bundle factor = walk.fold<Sum>([=](const Spot& spot) HWY_ATTR {
      const Vec deviation = x.get(spot) - mean[spot.vector];
      return deviation * deviation;
    });
    walk.map_totals(factor, [&](Vec squares) HWY_ATTR {
      return splat(1) / hn::Sqrt(hn::MulAdd(squares, splat(1 / length()), splat(epsilon_)));
    });
    walk.for_each([&](const Spot& spot) HWY_ATTR {
      const Vec normal = (x.get(spot) - mean[spot.vector]) * factor[spot.vector];
      y.set(spot, hn::MulAdd(normal, scale.get(spot), shift.get(spot)));
    });
  }

  float epsilon_;
};

}  // namespace

std::unique_ptr<HostKernel> make_reduction(const Task& task, Context& context) {
  const View& x = task.inputs[0]->view;
  if (x.dtype != DType::f32 || x.size() == 0) return nullptr;
  if (const auto* softmax = std::get_if<Softmax>(&task.op)) {
    return std::make_unique<SoftmaxKernel>(task, *softmax, context);
  }
  if (const auto* norm = std::get_if<LayerNorm>(&task.op)) {
    return std::make_unique<LayerNormKernel>(task, *norm, context);
  }
  const Reduce& op = std::get<Reduce>(task.op);
  switch (op.kind) {
    case Reduce::Kind::max: return std::make_unique<ReduceKernel<Maximum>>(task, op, context);
    case Reduce::Kind::min: return std::make_unique<ReduceKernel<Minimum>>(task, op, context);
    case Reduce::Kind::product: return std::make_unique<ReduceKernel<Product>>(task, op, context);
    case Reduce::Kind::sum:
    case Reduce::Kind::mean: break;
  }
  return std::make_unique<ReduceKernel<Sum>>(task, op, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_reduction);
std::unique_ptr<HostKernel> make_reduction(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_reduction)(task, context);
}

}  // namespace lamina::cpu
#endif
