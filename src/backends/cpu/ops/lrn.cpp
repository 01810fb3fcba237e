#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"
#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/lrn.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// The estimate of a reciprocal root has as few as 8 bits. If it leaves the residual e, the power
// made from it lacks the factor (1 - e)^-beta, and three terms of that series restore the rest.
HWY_INLINE Vec corrected(Vec estimate, Vec residual, float beta) {
  const float second = beta * (beta + 1) / 2;
  Vec series = hn::MulAdd(residual, splat(second * (beta + 2) / 3), splat(second));
  series = hn::MulAdd(residual, series, splat(beta));
  return hn::MulAdd(estimate * residual, series, estimate);
}

// Each gives base^-beta for a positive, finite base, and passes NaN through.
HWY_INLINE Vec half_power(Vec base, float) {
  const Vec root = hn::ApproximateReciprocalSqrt(base);
  return corrected(root, hn::NegMulAdd(base * root, root, splat(1)), 0.5F);
}

HWY_INLINE Vec three_quarters_power(Vec base, float) {
  const Vec root = hn::ApproximateReciprocalSqrt(base);
  const Vec fourth_root = root * hn::ApproximateReciprocalSqrt(root);
  const Vec square = fourth_root * fourth_root;
  return corrected(square * fourth_root, hn::NegMulAdd(base * square, square, splat(1)), 0.75F);
}

HWY_INLINE Vec any_power(Vec base, float beta) {
  return hn::IfThenElse(hn::IsNaN(base), base, exponential(splat(-beta) * hn::Log(kFloats, base)));
}

HWY_INLINE Vec window_sum(const float* from, int64_t taps) {
  if (HWY_LIKELY(taps == 5)) {
    return (load(from) + load(from + 1)) + (load(from + 2) + load(from + 3)) + load(from + 4);
  }
  Vec sum = load(from);
  for (int64_t tap = 1; tap < taps; ++tap) sum = sum + load(from + tap);
  return sum;
}

const Lrn& lrn_of(const Op& op) {
  const auto* back = std::get_if<LrnGradient>(&op);
  return back != nullptr ? back->lrn : std::get<Lrn>(op);
}

// Each job squares a few pixels into scratch, with zeros between them, so that the sums are plain
// shifted loads. Squaring them all first also lets those stores land before they are read.
template <Vec (*kPower)(Vec, float)>
class LrnKernel final : public OpKernel {
 public:
  LrnKernel(const Task& task, Context& context)
      : OpKernel("lrn", task, context),
        op_(lrn_of(task.op)),
        channels_(input_view().shape[1]),
        before_(std::min((op_.size - 1) / 2, channels_ - 1)),
        after_(std::min(op_.size / 2, channels_ - 1)),
        margin_(round_up(after_, kLanes)),
        pitch_(round_up(channels_ + after_, kLanes)),
        job_pixels_(ceil_div(kJobFloats, pitch_)) {}

  void run(const Buffers& buffers) const override {
    const int64_t pixels = input_view().size() / channels_;
    const int64_t x_pitch = row_pitch(input_view(), 1);
    const int64_t y_pitch = row_pitch(output_view(), 1);
    pool().run(ceil_div(pixels, job_pixels_), [&](int64_t job, int worker) {
      const int64_t first = job * job_pixels_;
      const int64_t count = std::min(job_pixels_, pixels - first);
      const float* x = input(buffers) + first * x_pitch;
      float* squares = reinterpret_cast<float*>(buffers.scratch) + worker * areas() * area_floats();
      square(x, x_pitch, count, squares);
      float* y = buffers.output() + first * y_pitch;
      if (areas() == 1) return normalise(x, x_pitch, count, squares + margin_, y, y_pitch);
      const int64_t dy_pitch = row_pitch(input_view(1), 1);
      pass_back(x, x_pitch, input(buffers, 1) + first * dy_pitch, dy_pitch, count, squares, y,
                y_pitch);
    });
  }

 private:
  static constexpr int64_t kJobFloats = 3072;

  // The idle lanes of the last vector read into a second margin.
  int64_t area_floats() const { return round_up(2 * margin_ + job_pixels_ * pitch_, 64); }
  int64_t areas() const { return task().input(1) != nullptr ? 2 : 1; }  // the gradient sums twice
  size_t scratch_bytes() const override {
    return pool().threads() * areas() * area_floats() * sizeof(float);
  }

  void square(const float* x, int64_t x_pitch, int64_t pixels, float* squares) const {
    const int64_t channels = channels_;
    const int64_t pitch = pitch_;
    squares = std::fill_n(squares, margin_, 0.0F);
    for (int64_t pixel = 0; pixel < pixels; ++pixel, x += x_pitch, squares += pitch) {
      for (int64_t channel = 0; channel < pitch; channel += kLanes) {
        const Vec value =
            channel < channels ? HWY_NAMESPACE::load(x + channel, channels - channel) : zero();
        store(value * value, squares + channel);
      }
    }
  }

  // The base, and its power.
  static HWY_INLINE std::array<Vec, 2> damping(const Lrn& op, Vec sum) {
    const Vec base = hn::MulAdd(sum, splat(op.alpha), splat(op.bias));
    return {base, hn::IfThenZeroElse(base == hn::Inf(kFloats), kPower(base, op.beta))};
  }

  void normalise(const float* x, int64_t x_pitch, int64_t pixels, const float* squares, float* y,
                 int64_t y_pitch) const {
    const Lrn op = op_;
    const int64_t channels = channels_;
    const int64_t taps = before_ + 1 + after_;
    squares -= before_;
    for (int64_t pixel = 0; pixel < pixels;
         ++pixel, x += x_pitch, y += y_pitch, squares += pitch_) {
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        const Vec factor = damping(op, window_sum(squares + channel, taps))[1];
        store(HWY_NAMESPACE::load(x + channel, channels - channel) * factor, y + channel,
              channels - channel);
      }
    }
  }

  // The terms of the second sum lie in the second area, as the squares do in the first.
  void pass_back(const float* x, int64_t x_pitch, const float* dy, int64_t dy_pitch, int64_t pixels,
                 float* areas, float* dx, int64_t dx_pitch) const {
    const Lrn op = op_;
    const int64_t channels = channels_;
    const int64_t taps = before_ + 1 + after_;
    const float* squares = areas + margin_ - before_;
    float* terms = areas + area_floats() + margin_;
    std::fill_n(terms - margin_, area_floats(), 0.0F);
    const auto for_each_vector = [&](const auto& body) LAMINA_INLINE {
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        for (int64_t channel = 0, left = channels; left > 0; channel += kLanes, left -= kLanes) {
          body(pixel * pitch_ + channel, HWY_NAMESPACE::load(x + pixel * x_pitch + channel, left),
               dy + pixel * dy_pitch + channel, dx + pixel * dx_pitch + channel, left);
        }
      }
    };
    for_each_vector([&](int64_t at, Vec value, const float* from, float* to, int64_t left)
                        LAMINA_INLINE {
                          const auto [base, factor] = damping(op, window_sum(squares + at, taps));
                          const Vec direct = HWY_NAMESPACE::load(from, left) * factor;
                          store(direct, to, left);
                          store(direct * value / base, terms + at, left);
                        });
    for_each_vector(
        [&](int64_t at, Vec value, const float*, float* to, int64_t left) LAMINA_INLINE {
          const Vec sum = window_sum(terms + at - after_, taps) * splat(2 * op.alpha * op.beta);
          store(hn::NegMulAdd(value, sum, HWY_NAMESPACE::load(to, left)), to, left);
        });
  }

  Lrn op_;
  int64_t channels_;
  int64_t before_;
  int64_t after_;
  int64_t margin_;
  int64_t pitch_;
  int64_t job_pixels_;
};

}  // namespace

std::unique_ptr<HostKernel> make_lrn(const Task& task, Context& context) {
  const Lrn& op = lrn_of(task.op);
  if (!(op.bias >= std::numeric_limits<float>::min() && op.alpha > 0 && op.beta > 0))
    return nullptr;
  if (op.beta == 0.75F) return std::make_unique<LrnKernel<three_quarters_power>>(task, context);
  if (op.beta == 0.5F) return std::make_unique<LrnKernel<half_power>>(task, context);
  return std::make_unique<LrnKernel<any_power>>(task, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_lrn);
std::unique_ptr<HostKernel> make_lrn(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_lrn)(task, context);
}

}  // namespace lamina::cpu
#endif
