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

// Each job squares a few pixels into scratch, with zeros between them, so that the sums are plain
// shifted loads. Squaring them all first also lets those stores land before they are read.
template <Vec (*kPower)(Vec, float)>
class LrnKernel final : public OpKernel {
 public:
  LrnKernel(const Task& task, Context& context)
      : OpKernel("lrn", task, context),
        op_(std::get<Lrn>(task.op)),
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
      float* squares = reinterpret_cast<float*>(buffers.scratch) + worker * worker_floats();
      square(x, x_pitch, count, squares);
      normalise(x, x_pitch, count, squares + margin_, buffers.output() + first * y_pitch, y_pitch);
    });
  }

 private:
  static constexpr int64_t kJobFloats = 3072;

  // The idle lanes of the last vector read into a second margin.
  int64_t worker_floats() const { return round_up(2 * margin_ + job_pixels_ * pitch_, 64); }
  size_t scratch_bytes() const override {
    return pool().threads() * worker_floats() * sizeof(float);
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

  void normalise(const float* x, int64_t x_pitch, int64_t pixels, const float* squares, float* y,
                 int64_t y_pitch) const {
    const Lrn op = op_;
    const int64_t channels = channels_;
    const int64_t taps = before_ + 1 + after_;
    squares -= before_;
    for (int64_t pixel = 0; pixel < pixels;
         ++pixel, x += x_pitch, y += y_pitch, squares += pitch_) {
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        const Vec sum = window_sum(squares + channel, taps);
        const Vec base = hn::MulAdd(sum, splat(op.alpha), splat(op.bias));
        const Vec factor = hn::IfThenZeroElse(base == hn::Inf(kFloats), kPower(base, op.beta));
        store(HWY_NAMESPACE::load(x + channel, channels - channel) * factor, y + channel,
              channels - channel);
      }
    }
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
  const Lrn& op = std::get<Lrn>(task.op);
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
