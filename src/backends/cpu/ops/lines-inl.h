// Walks lines of floats for the ops that fold them, whichever axis is contiguous.
#if defined(LAMINA_CPU_OPS_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_OPS_LINES_INL_H
#undef LAMINA_CPU_OPS_LINES_INL_H
#else
#define LAMINA_CPU_OPS_LINES_INL_H
#endif

#include "backends/cpu/ops/lanes-inl.h"
#include "backends/cpu/ops/tiling.h"
#include "core/math.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

inline constexpr int kBundleVectors = 4;
inline constexpr int64_t kBundleLanes = kBundleVectors * kLanes;
using Bundle = std::array<Vec, kBundleVectors>;

HWY_INLINE Bundle repeated(Vec value) { return {value, value, value, value}; }

// Where one vector of a walk is.
struct Spot {
  int64_t step;
  int vector;     // in the bundle
  int64_t count;  // of its lanes that are in use, or more
};

// An operand of a walk.
template <class Float>
struct Strand {
  Float* first;
  int64_t step_stride;
  int64_t lane_stride;

  HWY_INLINE Float* address(const Spot& spot) const {
    return first + spot.step * step_stride + spot.vector * kLanes * lane_stride;
  }
  HWY_INLINE Vec get(const Spot& spot) const {
    return load_strided(address(spot), lane_stride, spot.count);
  }
  HWY_INLINE void set(const Spot& spot, Vec value) const {
    store_strided(value, address(spot), lane_stride, spot.count);
  }
};

// Takes a bundle of vectors at each step. Their lanes run along one line, or across many lines.
class Walk {
 public:
  explicit Walk(const Axis& line) : Walk(line, {kBundleLanes, line.strides}, true) {}
  Walk(const Axis& line, const Axis& across) : Walk(line, across, false) {}

  template <class Float>
  HWY_INLINE Strand<Float> strand(Float* first, size_t operand) const {
    return {first, line_.strides[operand] * (along_ ? kBundleLanes : 1), lanes_.strides[operand]};
  }

  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    for_each(0, steps(), body);
  }

  // Folds `value(spot)` over each line. Every lane of the result has its line's total.
  template <class Fold, class Value>
  HWY_INLINE Bundle fold(const Value& value) const {
    Bundle totals =
        steps() <= kRun ? fold_run<Fold>(0, steps(), value) : fold_runs<Fold>(*this, value);
    if (along_) totals = repeated(fold_lanes<Fold>(totals));
    return totals;
  }

  template <class Function>
  HWY_INLINE void map_totals(Bundle& totals, const Function& function) const {
    totals[0] = function(totals[0]);
    LAMINA_UNROLL for (int i = 1; i < kBundleVectors; ++i) {
      totals[i] = along_ ? totals[0] : function(totals[i]);
    }
  }

  // Stores one total for each line.
  HWY_INLINE void store_totals(const Bundle& totals, float* to) const {
    const int64_t lines = along_ ? 1 : lanes_.size;
    for (int i = 0; i * kLanes < lines; ++i)
      strand(to, 0).set({0, i, lines - i * kLanes}, totals[i]);
  }

  // Joins `part(index)` over a range by halves, so that rounding errors grow with its logarithm.
  template <class Fold, class Part>
  static Bundle fold_pairwise(int64_t begin, int64_t end, const Part& part) {
    if (end - begin == 1) return part(begin);
    const int64_t middle = begin + (end - begin) / 2;
    Bundle totals = fold_pairwise<Fold>(begin, middle, part);
    const Bundle rest = fold_pairwise<Fold>(middle, end, part);
    LAMINA_UNROLL for (int i = 0; i < kBundleVectors; ++i) totals[i] = Fold()(totals[i], rest[i]);
    return totals;
  }

 private:
  static constexpr int64_t kRun = 64;  // steps that are folded one after the other

  Walk(const Axis& line, const Axis& lanes, bool along)
      : line_(line), lanes_(lanes), along_(along) {}

  int64_t steps() const { return along_ ? ceil_div(line_.size, kBundleLanes) : line_.size; }

  template <class Body>
  HWY_INLINE void for_each(int64_t begin, int64_t end, const Body& body) const {
    const int64_t shrinkage = along_ ? kBundleLanes : 0;
    int64_t left = along_ ? line_.size - begin * kBundleLanes : lanes_.size;
    for (int64_t step = begin; step < end; ++step, left -= shrinkage) {
      LAMINA_UNROLL for (int i = 0; i < kBundleVectors; ++i) {
        if (left > i * kLanes) body(Spot{step, i, left - i * kLanes});
      }
    }
  }

  template <class Fold, class Value>
  HWY_INLINE Bundle fold_run(int64_t begin, int64_t end, const Value& value) const {
    const Vec neutral = splat(Fold::kNeutral);
    Bundle totals = repeated(neutral);
    for_each(begin, end, [&](const Spot& spot) HWY_ATTR {
      Vec next = value(spot);
      if (HWY_UNLIKELY(spot.count < kLanes)) {
        next = hn::IfThenElse(hn::FirstN(kFloats, spot.count), next, neutral);
      }
      totals[spot.vector] = Fold()(totals[spot.vector], next);
    });
    return totals;
  }

  // Takes copies, so that the callers' own can stay in registers.
  template <class Fold, class Value>
  HWY_NOINLINE static Bundle fold_runs(Walk walk, Value value) {
    const auto fold_one = [&](int64_t run) HWY_ATTR HWY_FLATTEN {
      return walk.fold_run<Fold>(run * kRun, std::min(walk.steps(), (run + 1) * kRun), value);
    };
    return fold_pairwise<Fold>(0, ceil_div(walk.steps(), kRun), fold_one);
  }

  template <class Fold>
  HWY_INLINE static Vec fold_lanes(const Bundle& bundle) {
    Vec total = Fold()(Fold()(bundle[0], bundle[1]), Fold()(bundle[2], bundle[3]));
#if HWY_TARGET != HWY_SCALAR
    LAMINA_UNROLL for (int64_t lanes = kLanes; lanes > 1; lanes /= 2) {
      total = Fold()(hn::ConcatEven(kFloats, total, total), hn::ConcatOdd(kFloats, total, total));
    }
#endif
    return total;
  }

  Axis line_;
  Axis lanes_;
  bool along_;
};

// All the lines of a task, in tiles that one walk covers.
class Lines {
 public:
  // `others` leads from one line to the next, in the order of the first input.
  Lines(const Axis& line, Axes others)
      : line_(line), along_(walks_along(line, others)), tiling_(tile(std::move(others), along_)) {}

  const Tiling& tiling() const { return tiling_; }

  Walk walk(const Tile& tile) const {
    return along_ ? Walk(line_) : Walk(line_, {tile.columns, tiling_.matrices().columns.strides});
  }

 private:
  static bool walks_along(const Axis& line, const Axes& others) {
    constexpr int64_t kShortLine = 8;
    if (others.empty()) return true;
    if (line.strides[1] != 1 && others.front().strides[1] == 1) return false;
    return line.size >= std::min(kShortLine, others.front().size);
  }

  static Tiling tile(Axes others, bool along) {
    const Axis across = take(others);
    return {{std::move(others), {}, across}, 1, along ? 1 : kBundleLanes};
  }

  Axis line_;
  bool along_;
  Tiling tiling_;
};

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
