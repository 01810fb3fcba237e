#include "train/update.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "train/update.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::train::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;

// The share `kept` of `old`, and the rest of `fresh`.
HWY_INLINE Vec blend(Vec old, Vec fresh, float kept) {
  return hn::MulAdd(old, splat(kept), fresh * splat(1 - kept));
}

// Advances the history, and gives what to subtract from the weights.
template <Rule Type>
HWY_INLINE Vec step(const Solver& solver, Vec rate, Vec gradient, Vec& first, Vec& second) {
  const Vec momentum = splat(solver.momentum);
  const Vec delta = splat(solver.delta);
  const Vec square = gradient * gradient;
  if constexpr (Type == Rule::sgd || Type == Rule::nesterov) {
    first = hn::MulAdd(momentum, first, rate * gradient);
    return Type == Rule::sgd ? first : hn::MulAdd(momentum, first, rate * gradient);
  } else if constexpr (Type == Rule::adagrad || Type == Rule::rmsprop) {
    first = Type == Rule::adagrad ? first + square : blend(first, square, solver.rms_decay);
    return rate * gradient / (hn::Sqrt(first) + delta);
  } else if constexpr (Type == Rule::adadelta) {
    first = blend(first, square, solver.momentum);
    const Vec change = gradient * hn::Sqrt((second + delta) / (first + delta));
    second = blend(second, change * change, solver.momentum);
    return rate * change;
  } else {
    first = blend(first, gradient, solver.momentum);
    second = blend(second, square, solver.momentum2);
    return rate * first / (hn::Sqrt(second) + delta);
  }
}

HWY_INLINE Vec sign(Vec value) {
  return hn::IfThenZeroElse(value == zero(), hn::CopySignToAbs(splat(1), value));
}

// The arguments are copies, so that the compiler knows that no store changes them.
template <Rule Type>
bool apply_rule(const Solver solver, const Update update) {  // NOLINT(performance-*)
  constexpr bool kHasSecond = history_count(Type) == 2;
  auto finite = hn::IsFinite(zero());
  for (int64_t at = 0; at < update.count; at += kLanes) {
    const int64_t left = update.count - at;
    Vec weights = load(update.weights + at, left);
    const Vec gradient =
        hn::MulAdd(splat(update.decay), solver.l1_decay ? sign(weights) : weights,
                   load(update.gradients + at, left) * splat(update.gradient_scale));
    Vec first = load(update.history[0] + at, left);
    Vec second = kHasSecond ? load(update.history[1] + at, left) : zero();
    const Vec change = step<Type>(solver, splat(update.rate), gradient, first, second);
    weights = hn::IfThenElseZero(hn::FirstN(kFloats, left), weights - change);
    finite = hn::And(finite, hn::IsFinite(weights));
    store(weights, update.weights + at, left);
    store(first, update.history[0] + at, left);
    if constexpr (kHasSecond) store(second, update.history[1] + at, left);
  }
  return hn::AllTrue(kFloats, finite);
}

bool apply(const Solver& solver, const Update& update) {
  switch (solver.type) {
    case Rule::sgd: return apply_rule<Rule::sgd>(solver, update);
    case Rule::nesterov: return apply_rule<Rule::nesterov>(solver, update);
    case Rule::adagrad: return apply_rule<Rule::adagrad>(solver, update);
    case Rule::rmsprop: return apply_rule<Rule::rmsprop>(solver, update);
    case Rule::adadelta: return apply_rule<Rule::adadelta>(solver, update);
    case Rule::adam: break;
  }
  return apply_rule<Rule::adam>(solver, update);
}

void add(const float* from, float* to, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    store(load(from + at, count - at) + load(to + at, count - at), to + at, count - at);
  }
}

double sum_of_squares(const float* values, int64_t count) {
  Vec sums = zero();
  for (int64_t at = 0; at < count; at += kLanes) {
    const Vec value = load(values + at, count - at);
    sums = hn::MulAdd(value, value, sums);
  }
  return sum_of_lanes(sums);
}

}  // namespace lamina::train::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::train {

HWY_EXPORT(apply);
HWY_EXPORT(add);
HWY_EXPORT(sum_of_squares);

bool apply(const Solver& solver, const Update& update) {
  return HWY_DYNAMIC_DISPATCH(apply)(solver, update);
}

void add(const float* from, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add)(from, to, count);
}

double sum_of_squares(const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares)(values, count);
}

}  // namespace lamina::train
#endif
