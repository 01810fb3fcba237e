#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <size_t Count>
HWY_INLINE Vec polynomial(Vec x, const std::array<float, Count>& highest_first) {
  Vec sum = splat(highest_first[0]);
  LAMINA_UNROLL for (size_t i = 1; i < Count; ++i) sum =
      hn::MulAdd(sum, x, splat(highest_first[i]));
  return sum;
}

HWY_INLINE Vec power_of_two(Vec x) {
#if HWY_TARGET == HWY_AVX3
  constexpr int kRoundDown = 9;
  constexpr std::array kFit{0.00186713057F, 0.00901702925F, 0.0557999139F,
                            0.24016445F,    0.693151312F,   1.0F};
  return {_mm512_scalef_ps(polynomial(Vec{_mm512_reduce_ps(x.raw, kRoundDown)}, kFit).raw, x.raw)};
#else
  return exponential(x * splat(std::numbers::ln2_v<float>));
#endif
}

// x / (1 + e^-gate)
HWY_INLINE Vec gated(Vec x, Vec gate) {
  return x / (splat(1) + power_of_two(gate * splat(-std::numbers::log2e_v<float>)));
}

// The chance that a standard normal value is above x >= 0, to within 1e-7. The polynomial is a
// minimax fit of its logarithm on 0 to 6, and falls steeply beyond.
HWY_INLINE Vec normal_tail(Vec x) {
  constexpr std::array kFit{-2.1509408e-08F,
                            6.77514335e-07F,
                            -9.10483422e-06F,
                            6.61620121e-05F,
                            -0.00024639829F,
                            -6.40523993e-05F,
                            0.00701893949F,
                            -0.0524858618F,
                            -0.459207411F,
                            -1.15110568F,
                            -1.0F};
  return power_of_two(polynomial(x, kFit));
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x < zero(), tail, splat(1) - tail);
}

HWY_INLINE Vec error_function(Vec x) {
  constexpr std::array kSeries{-1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1.0F};
  const Vec near_zero = x * splat(1.12837917F) * polynomial(x * x, kSeries);
  return hn::IfThenElse(
      hn::Abs(x) < splat(0.5F), near_zero,
      hn::CopySign(
          hn::NegMulAdd(splat(2), normal_tail(hn::Abs(x) * splat(std::numbers::sqrt2_v<float>)),
                        splat(1)),
          x));
}

HWY_INLINE Vec exp_minus_one(Vec x) {
  constexpr std::array kSeries{1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                               1.0F / 6,    0.5F,       1.0F};
  return hn::IfThenElse(hn::Abs(x) < splat(0.35F), x * polynomial(x, kSeries),
                        exponential(x) - splat(1));
}

HWY_INLINE Vec hyperbolic_tangent(Vec x) {
  const Vec e = exp_minus_one(splat(2) * clamp(x, splat(-10), splat(10)));
  return e / (e + splat(2));
}

HWY_INLINE Vec softplus(Vec x) {
  return clamp(x, zero(), splat(kInfinity)) + hn::Log1p(kFloats, exponential(hn::Neg(hn::Abs(x))));
}

HWY_INLINE Vec mish(Vec x) {
  const Vec e = exponential(clamp(x, splat(-kInfinity), splat(20)));
  const Vec n = e * (e + splat(2));
  return x * (n / (n + splat(2)));
}

HWY_INLINE Vec logarithm(Vec x) {
  const Vec special = hn::IfThenElse(x == zero(), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > zero(), x < splat(kInfinity)), hn::Log(kFloats, x), special);
}

HWY_INLINE Vec power(Vec x, float exponent) {
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  std::array<float, kLanes> lanes{};
  store(x, lanes.data());
  for (float& lane : lanes) lane = std::isnan(lane) ? lane : std::pow(lane, exponent);
  return load(lanes.data());
}

struct Rows {
  const float* from;
  int64_t from_pitch;
  float* to;
  int64_t to_pitch;
  int64_t rows;
  int64_t count;

  template <class Function>
  HWY_NOINLINE HWY_FLATTEN void map(Function function) const {
    const Rows local = *this;  // the stores could alias the members
    for (int64_t row = 0; row < local.rows; ++row) {
      for (int64_t i = 0; i < local.count; i += kLanes) {
        store(function(load(local.from + row * local.from_pitch + i, local.count - i)),
              local.to + row * local.to_pitch + i, local.count - i);
      }
    }
  }
};

}  // namespace

void activate(const Activation& activation, const float* from, int64_t from_pitch, float* to,
              int64_t to_pitch, int64_t rows, int64_t count) {
  using Kind = Activation::Kind;
  if (activation.is_identity() && from == to) return;
  const Rows all{from, from_pitch, to, to_pitch, rows, count};
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Kind::identity:
    case Kind::relu:
    case Kind::clip:
      return all.map([split = SplitActivation(activation)](Vec x)
                         HWY_ATTR { return clamp(x, splat(split.low), splat(split.high)); });
    case Kind::leaky_relu:
      return all.map([=](Vec x)
                         HWY_ATTR { return hn::IfThenElse(x < zero(), x * splat(alpha), x); });
    case Kind::elu:
      return all.map([=](Vec x) HWY_ATTR {
        return hn::IfThenElse(x < zero(), splat(alpha) * exp_minus_one(x), x);
      });
    case Kind::sigmoid: return all.map([](Vec x) HWY_ATTR { return gated(splat(1), x); });
    case Kind::silu: return all.map([](Vec x) HWY_ATTR { return gated(x, x); });
    case Kind::hard_sigmoid:
      return all.map([=](Vec x) HWY_ATTR {
        return clamp(hn::MulAdd(x, splat(alpha), splat(beta)), zero(), splat(1));
      });
    case Kind::hard_swish:
      return all.map([](Vec x) HWY_ATTR {
        return x * splat(1.0F / 6) * clamp(x + splat(3), zero(), splat(6));
      });
    case Kind::gelu: return all.map([](Vec x) HWY_ATTR { return gelu(x); });
    case Kind::gelu_tanh:
      return all.map([](Vec x) HWY_ATTR {
        return gated(x, x * hn::MulAdd(x * x, splat(0.0713548163F), splat(1.59576912F)));
      });
    case Kind::tanh: return all.map([](Vec x) HWY_ATTR { return hyperbolic_tangent(x); });
    case Kind::softplus: return all.map([](Vec x) HWY_ATTR { return softplus(x); });
    case Kind::mish: return all.map([](Vec x) HWY_ATTR { return mish(x); });
    case Kind::erf: return all.map([](Vec x) HWY_ATTR { return error_function(x); });
    case Kind::exp: return all.map([](Vec x) HWY_ATTR { return exponential(x); });
    case Kind::log: return all.map([](Vec x) HWY_ATTR { return logarithm(x); });
    case Kind::sqrt: return all.map([](Vec x) HWY_ATTR { return hn::Sqrt(x); });
    case Kind::reciprocal: return all.map([](Vec x) HWY_ATTR { return splat(1) / x; });
    case Kind::power: return all.map([=](Vec x) HWY_ATTR { return power(x, alpha); });
    case Kind::abs: return all.map([](Vec x) HWY_ATTR { return hn::Abs(x); });
    case Kind::negate: return all.map([](Vec x) HWY_ATTR { return hn::Neg(x); });
    case Kind::floor: return all.map([](Vec x) HWY_ATTR { return hn::Floor(x); });
    case Kind::ceil: return all.map([](Vec x) HWY_ATTR { return hn::Ceil(x); });
    case Kind::round: return all.map([](Vec x) HWY_ATTR { return hn::Round(x); });
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
