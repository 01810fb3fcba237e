// The gradients of activations, dropout, and the gradient of Gather.
#include <numbers>

#include "backends/cpu/gradient/gradient.h"
#include "backends/cpu/ops/op_kernel.h"
#include "backends/reference/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gradient/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gradient/slopes-inl.h"
#include "backends/cpu/ops/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

HWY_INLINE Vec applied(const Activation& function, Vec x) {
  std::array<float, kLanes> lanes{};
  store(x, lanes.data());
  activate(function, lanes.data(), 0, lanes.data(), 0, 1, kLanes);
  return load(lanes.data());
}

// sigmoid(x) and its slope, with no cancellation at either end.
HWY_INLINE std::array<Vec, 2> logistic(Vec x) {
  const Vec tail = exponential(hn::Neg(hn::Abs(x)));
  const Vec upper = splat(1) / (splat(1) + tail);
  return {hn::IfThenElse(x < zero(), tail * upper, upper), tail * upper * upper};
}

HWY_INLINE Vec gelu_slope(Vec x) {
  const Vec bell = exponential(x * x * splat(-0.5F)) * splat(0.39894228F);
  const Vec area = applied({Kind::erf}, x * splat(1 / std::numbers::sqrt2_v<float>));
  return hn::MulAdd(x, bell, hn::MulAdd(area, splat(0.5F), splat(0.5F)));
}

HWY_INLINE Vec gelu_tanh_slope(Vec x) {
  constexpr float kLinear = 1.59576912F;
  constexpr float kCubic = 0.0713548163F;
  const auto [gate, slope] = logistic(x * hn::MulAdd(x * x, splat(kCubic), splat(kLinear)));
  return hn::MulAdd(x * slope, hn::MulAdd(x * x, splat(3 * kCubic), splat(kLinear)), gate);
}

HWY_INLINE Vec mish_slope(Vec x) {
  const Vec gate = applied({Kind::tanh}, applied({Kind::softplus}, x));
  return hn::MulAdd(x * logistic(x)[0], hn::NegMulAdd(gate, gate, splat(1)), gate);
}

// The functions whose gradient is dy times a slope everywhere.
HWY_INLINE Vec slope(const Activation& function, Vec x) {
  const Vec alpha = splat(function.alpha);
  switch (function.kind) {
    case Kind::leaky_relu: return hn::IfThenElse(x <= zero(), alpha, splat(1));
    case Kind::elu: return hn::IfThenElse(x <= zero(), alpha * exponential(x), splat(1));
    case Kind::sigmoid: return logistic(x)[1];
    case Kind::silu: {
      const auto [gate, gate_slope] = logistic(x);
      return hn::MulAdd(x, gate_slope, gate);
    }
    case Kind::gelu: return gelu_slope(x);
    case Kind::gelu_tanh: return gelu_tanh_slope(x);
    case Kind::tanh: return splat(4) * logistic(x + x)[1];
    case Kind::softplus: return logistic(x)[0];
    case Kind::mish: return mish_slope(x);
    case Kind::erf:
      return splat(2 * std::numbers::inv_sqrtpi_v<float>) * exponential(hn::Neg(x * x));
    case Kind::exp: return exponential(x);
    case Kind::log: return splat(1) / x;
    case Kind::sqrt: return splat(0.5F) / hn::Sqrt(x);
    case Kind::reciprocal: return splat(-1) / (x * x);
    case Kind::power:
      if (function.alpha == 0) return zero();
      return alpha * (function.alpha == 2 ? x : applied({Kind::power, function.alpha - 1}, x));
    case Kind::abs: return hn::IfThenZeroElse(x == zero(), hn::CopySign(splat(1), x));
    case Kind::negate: return splat(-1);
    case Kind::identity: return splat(1);
    default: return zero();
  }
}

template <class Function>
HWY_INLINE void map(const ArithmeticBlock block, const Function& function) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* x = block.inputs[0] + row * block.steps[0].row;
    const float* dy = block.inputs[1] + row * block.steps[1].row;
    float* dx = block.output + row * block.output_pitch;
    for (int64_t i = 0, left = block.columns; left > 0; i += kLanes, left -= kLanes) {
      store(function(load(x + i, left), load(dy + i, left)), dx + i, left);
    }
  }
}

void pass_back(const ArithmeticBlock& block, const Activation& activation) {
  const Activation function = activation;
  switch (function.kind) {
    case Kind::relu:
    case Kind::clip:
      return map(block, [split = SplitActivation(function)](Vec x, Vec dy) LAMINA_INLINE {
        return pass_clamp(x, dy, splat(split.low), splat(split.high));
      });
    case Kind::hard_sigmoid:
      return map(block, [&](Vec x, Vec dy) LAMINA_INLINE {
        const Vec alpha = splat(function.alpha);
        return pass_clamp(hn::MulAdd(x, alpha, splat(function.beta)), dy * alpha, zero(), splat(1));
      });
    case Kind::hard_swish:
      return map(block, [](Vec x, Vec dy) LAMINA_INLINE {
        const Vec between = dy * hn::MulAdd(x, splat(1.0F / 3), splat(0.5F));
        return hn::IfThenElse(x >= splat(3), dy, pass_clamp(x, between, splat(-3), splat(3)));
      });
    default:
      return map(block, [&](Vec x, Vec dy) LAMINA_INLINE { return dy * slope(function, x); });
  }
}

// The third operand of its loops is the row-major index.
class DropoutKernel final : public OpKernel {
 public:
  DropoutKernel(const Task& task, Context& context)
      : OpKernel("dropout", task, context),
        tiling_(find_matrices(output_view().shape, {output_view().strides, input_view().strides,
                                                    dense_view(output_view()).strides})) {}

  void run(const Buffers& buffers) const override {
    const auto& op = std::get<Dropout>(task().op);
    const auto* seed = input<int32_t>(buffers, 1);
    const auto first = static_cast<uint64_t>(seed[input_view(1).strides[0]]) * output_view().size();
    share(tiling_.count(), tiling_.tile_size(), [&](int64_t begin, int64_t end) {
      tiling_.for_each(begin, end, [&](const Tile& tile) {
        drop(op, op.key(seed[0]), tile, input(buffers) + tile.at[1], buffers.output() + tile.at[0],
             first + tile.at[2]);
      });
    });
  }

 private:
  using Words = hn::RebindToUnsigned<Floats>;

  static HWY_INLINE hn::Vec<Words> words(uint64_t value) {
    return hn::Set(Words(), static_cast<uint32_t>(value));
  }

  static HWY_INLINE hn::Vec<Words> scramble(hn::Vec<Words> bits) {
    bits = hn::Xor(bits, hn::ShiftRight<16>(bits)) * words(Dropout::kMultipliers[0]);
    bits = hn::Xor(bits, hn::ShiftRight<15>(bits)) * words(Dropout::kMultipliers[1]);
    return hn::Xor(bits, hn::ShiftRight<16>(bits));
  }

  void drop(const Dropout& op, uint32_t key, const Tile& tile, const float* x, float* y,
            uint64_t index) const {
    const Steps to = tiling_.matrices().steps(0);
    const Steps from = tiling_.matrices().steps(1);
    const Steps counted = tiling_.matrices().steps(2);
    const auto lanes = hn::Iota(Words(), 0) * words(counted.column);
    for (int64_t row = 0; row < tile.rows;
         ++row, x += from.row, y += to.row, index += counted.row) {
      for (int64_t i = 0, left = tile.columns; left > 0; i += kLanes, left -= kLanes) {
        const auto bits =
            scramble(hn::Xor(scramble(words(index + i * counted.column) + lanes), words(key)));
        const auto goes = hn::RebindMask(kFloats, hn::ShiftRight<8>(bits) < words(op.threshold()));
        const Vec kept = load_strided(x + i * from.column, from.column, left) / splat(1 - op.ratio);
        store_strided(hn::IfThenZeroElse(goes, kept), y + i * to.column, to.column, left);
      }
    }
  }

  Tiling tiling_;
};

// Tiles cover the other axes, so no two threads add to one element.
class ScatterKernel final : public OpKernel {
 public:
  ScatterKernel(const Task& task, Context& context)
      : OpKernel("scatter", task, context),
        op_(std::get<ScatterAdd>(task.op)),
        tiling_(matrices()) {}

  void run(const Buffers& buffers) const override {
    const int64_t cells = input_view().shape[op_.axis];
    const auto* indices = input<int64_t>(buffers, 1);
    const int64_t to_step = output_view().strides[op_.axis];
    const int64_t from_step = input_view().strides[op_.axis];
    const int64_t index_step = input_view(1).strides[0];
    share(tiling_.count(), tiling_.tile_size() * op_.size, [&](int64_t begin, int64_t end) {
      tiling_.for_each(begin, end, [&](const Tile& tile) {
        float* dx = buffers.output() + tile.at[0];
        for (int64_t cell = 0; cell < op_.size; ++cell) add(tile, nullptr, dx + cell * to_step);
        for (int64_t cell = 0; cell < cells; ++cell) {
          add(tile, input(buffers) + tile.at[1] + cell * from_step,
              dx + reference::indexed_cell(indices[cell * index_step], op_.size) * to_step);
        }
      });
    });
  }

 private:
  Matrices matrices() const {
    Shape others = output_view().shape;
    others[op_.axis] = 1;
    return find_matrices(others, {output_view().strides, input_view().strides});
  }

  // Without `dy`, it clears the tile.
  void add(const Tile& tile, const float* dy, float* dx) const {
    const Steps to = tiling_.matrices().steps(0);
    const Steps from = tiling_.matrices().steps(1);
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t i = 0, left = tile.columns; left > 0; i += kLanes, left -= kLanes) {
        float* place = dx + row * to.row + i * to.column;
        const Vec sum = dy == nullptr ? zero()
                                      : load_strided(place, to.column, left) +
                                            load_strided(dy + row * from.row + i * from.column,
                                                         from.column, left);
        store_strided(sum, place, to.column, left);
      }
    }
  }

  ScatterAdd op_;
  Tiling tiling_;
};

}  // namespace

Arithmetic activation_gradient() { return pass_back; }

std::unique_ptr<HostKernel> make_dropout(const Task& task, Context& context) {
  return std::make_unique<DropoutKernel>(task, context);
}

std::unique_ptr<HostKernel> make_scatter_add(const Task& task, Context& context) {
  return std::make_unique<ScatterKernel>(task, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(activation_gradient);
Arithmetic activation_gradient() { return HWY_DYNAMIC_DISPATCH(activation_gradient)(); }

HWY_EXPORT(make_dropout);
std::unique_ptr<HostKernel> make_dropout(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_dropout)(task, context);
}

HWY_EXPORT(make_scatter_add);
std::unique_ptr<HostKernel> make_scatter_add(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_scatter_add)(task, context);
}

}  // namespace lamina::cpu
#endif
