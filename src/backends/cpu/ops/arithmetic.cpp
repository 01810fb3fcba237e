#include "backends/cpu/ops/arithmetic.h"

#include "backends/reference/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/ops/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

struct Difference {
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return a - b; }
};
struct Quotient {
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return a / b; }
};
struct Prelu {
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return hn::IfThenElse(a < zero(), a * b, a); }
};
struct ScaleAndShift {
  HWY_INLINE Vec operator()(Vec x, Vec a, Vec b) const { return hn::MulAdd(x, a, b); }
};

template <Binary::Kind kKind>
struct LaneByLane {
  HWY_NOINLINE Vec operator()(Vec a, Vec b) const {
    std::array<float, kLanes> left{};
    std::array<float, kLanes> right{};
    store(a, left.data());
    store(b, right.data());
    for (int64_t i = 0; i < kLanes; ++i) {
      left[i] = static_cast<float>(reference::combine(kKind, double{left[i]}, double{right[i]}));
    }
    return load(left.data());
  }
};

HWY_INLINE Vec read(const float* row, bool repeats, int64_t column, int64_t count) {
  return repeats ? splat(*row) : load(row + column, count);
}

template <class Function, size_t... kInputs>
HWY_FLATTEN void map(const ArithmeticBlock& given, const Activation& activation) {
  const ArithmeticBlock block = given;  // the stores could alias the original
  const SplitActivation split(activation);
  const Vec low = splat(split.low);
  const Vec high = splat(split.high);
  const std::array repeats{(block.steps[kInputs].column == 0)...};
  for (int64_t row = 0; row < block.rows; ++row) {
    const std::array in{(block.inputs[kInputs] + row * block.steps[kInputs].row)...};
    float* out = block.output + row * block.output_pitch;
    const auto compute = [&](int64_t column, int64_t count) HWY_ATTR {
      const Vec value = Function()(read(in[kInputs], repeats[kInputs], column, count)...);
      store(clamp(value, low, high), out + column, count);
    };
    int64_t column = 0;
    for (; column + kLanes <= block.columns; column += kLanes) compute(column, kLanes);
    if (column < block.columns) compute(column, block.columns - column);
  }
  activate(split.rest, block.output, block.output_pitch, block.output, block.output_pitch,
           block.rows, block.columns);
}

void unary(const ArithmeticBlock& block, const Activation& activation) {
  activate(activation, block.inputs[0], block.steps[0].row, block.output, block.output_pitch,
           block.rows, block.columns);
}

}  // namespace

Arithmetic choose_arithmetic(const Op& op) {
  using Kind = Binary::Kind;
  if (std::holds_alternative<Unary>(op)) return unary;
  if (std::holds_alternative<Affine>(op)) return map<ScaleAndShift, 0, 1, 2>;
  switch (std::get<Binary>(op).kind) {
    case Kind::add: return map<Sum, 0, 1>;
    case Kind::subtract: return map<Difference, 0, 1>;
    case Kind::multiply: return map<Product, 0, 1>;
    case Kind::divide: return map<Quotient, 0, 1>;
    case Kind::maximum: return map<Maximum, 0, 1>;
    case Kind::minimum: return map<Minimum, 0, 1>;
    case Kind::prelu: return map<Prelu, 0, 1>;
    case Kind::power: return map<LaneByLane<Kind::power>, 0, 1>;
    case Kind::modulo: return map<LaneByLane<Kind::modulo>, 0, 1>;
    case Kind::equal:
    case Kind::less: break;
  }
  return nullptr;
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(choose_arithmetic);
Arithmetic choose_arithmetic(const Op& op) { return HWY_DYNAMIC_DISPATCH(choose_arithmetic)(op); }

}  // namespace lamina::cpu
#endif
