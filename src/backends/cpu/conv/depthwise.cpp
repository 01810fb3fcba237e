#include "backends/cpu/conv/depthwise.h"

#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Neighbouring outputs that are summed together, sharing their weights and most of their inputs.
constexpr int kRun = 7;

// The inputs of a run of outputs.
struct Source {
  const float* data;  // the first row that is not padding, at the first column, which may be
  int64_t row_step;
  int64_t column_step;
  int64_t rows;
  uint32_t real;  // a bit for each column that is not padding
};

using Sums = std::array<Vec, kRun>;

// Adds `Taps` columns of the window. Output x reads columns from x Stride on.
template <int Taps, int Stride, bool Whole>
HWY_INLINE void add_taps(const Source& source, int64_t channel, int64_t count, const float* weights,
                         int64_t weights_step, Sums& sums) {
  const float* row = source.data + channel;
  for (int64_t y = 0; y < source.rows; ++y, row += source.row_step, weights += weights_step) {
    std::array<Vec, Taps> taps;
    LAMINA_UNROLL for (int k = 0; k < Taps; ++k) taps[k] = load(weights + k * kLanes);
    const float* pixel = row;
    LAMINA_UNROLL for (int column = 0; column < (kRun - 1) * Stride + Taps; ++column) {
      if (Whole || (source.real >> column & 1) != 0) {
        const Vec value = Whole ? load(pixel) : load(pixel, count);
        LAMINA_UNROLL for (int x = 0; x < kRun; ++x) {
          const int k = column - x * Stride;
          if (k >= 0 && k < Taps) sums[x] = hn::MulAdd(value, taps[k], sums[x]);
        }
      }
      pixel += source.column_step;
    }
  }
}

// Taps = 1 serves any window, one column of it at a time.
template <int Taps, int Stride>
class DepthwiseConv final : public PackedKernel {
 public:
  DepthwiseConv(const ConvProblem& problem, ThreadPool& pool)
      : problem_(problem), epilogue_(problem, 1), pool_(pool) {}

  KernelInfo info() const override {
    return {"depthwise", 0, epilogue_.strips().size() * strip_floats() * sizeof(float)};
  }

  void pack(std::shared_ptr<float> storage) override {
    weights_ = std::move(storage);
    epilogue_.load_bias(problem_);
    const int64_t taps = problem_.window.taps();
    std::vector<float> filters(problem_.channels * taps);
    problem_.read_filters(0, problem_.channels, filters.data());
    for (int64_t channel = 0; channel < problem_.channels; ++channel) {
      float* out = weights_.get() + channel / kLanes * strip_floats() + channel % kLanes;
      for (int64_t tap = 0; tap < taps; ++tap) out[tap * kLanes] = filters[channel * taps + tap];
    }
  }

  void run(const Buffers& buffers) const override {
    // Small maps have few lines, so threads share them out by channel too.
    const int64_t lines = problem_.batch * problem_.output_size[0];
    const Range strips{0, std::ssize(epilogue_.strips())};
    const int64_t parts =
        lines >= 4 * pool_.threads() ? 1 : std::min<int64_t>(pool_.threads(), strips.end);
    const int64_t line_work = problem_.output_size[1] * strips.end * problem_.window.taps() / parts;
    pool_.run_ranges(lines * parts, 4096 / (line_work + 1), [&](int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) {
        run_line(buffers, job % lines, strips.piece(job / lines, parts));
      }
    });
  }

 private:
  static constexpr int kColumns = (kRun - 1) * Stride + Taps;

  int64_t strip_floats() const { return problem_.window.taps() * kLanes; }

  // The inputs of the run whose first window column is `x`, for `count` outputs.
  HWY_INLINE Source source_at(Source source, int64_t x, int64_t step, int64_t count) const {
    const int64_t width = problem_.input_size[1];
    source.data += x * problem_.input_pitch;
    source.column_step = step * problem_.input_pitch;
    for (int64_t column = 0; column < (count - 1) * Stride + Taps; ++column, x += step) {
      source.real |= static_cast<uint32_t>(x >= 0 && x < width) << column;
    }
    return source;
  }

  HWY_FLATTEN void run_line(const Buffers& buffers, int64_t line, Range strips) const {
    const Window& window = problem_.window;
    const auto [height, width] = problem_.input_size;
    const int64_t outputs = problem_.output_size[1];
    const int64_t top = line % problem_.output_size[0] * window.strides[0] - window.pad_begin[0];
    const auto taps_before = [&](int64_t y) {
      return std::min(window.kernel[0],
                      ceil_div(std::max<int64_t>(y - top, 0), window.dilations[0]));
    };
    const Range taps{taps_before(0), taps_before(height)};
    const int64_t row_floats = width * problem_.input_pitch;
    const int64_t first_row =
        line / problem_.output_size[0] * height + top + taps.begin * window.dilations[0];
    const Source rows{buffers.input(kData) + first_row * row_floats,
                      window.dilations[0] * row_floats, 0, taps.size(), 0};
    const int64_t weights_step = window.kernel[1] * kLanes;
    // With stride 1, a dilated window is a plain one on each grid of pixels that far apart.
    const int64_t spread = Taps == 1 ? 1 : window.dilations[1];
    for (int64_t base = 0; base < outputs; base += kRun * spread) {
      for (int64_t x = base; x < std::min(outputs, base + spread); ++x) {
        const int64_t count = std::min<int64_t>(kRun, ceil_div(outputs - x, spread));
        const int64_t left = x * window.strides[1] - window.pad_begin[1];
        const Source source = source_at(rows, left, spread, count);
        const bool whole = source.real == (1U << kColumns) - 1;
        for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
          const float* weights =
              weights_.get() + strip * strip_floats() + taps.begin * weights_step;
          const int64_t channel = strip * kLanes;
          const int64_t lanes = problem_.channels - channel;
          Sums sums;
          LAMINA_UNROLL for (int i = 0; i < kRun; ++i) sums[i] = zero();
          if constexpr (Taps == 1) {
            for (int64_t k = 0; k < window.kernel[1]; ++k) {
              add_taps<1, 1, false>(
                  source_at(rows, left + k * window.dilations[1], window.strides[1], count),
                  channel, lanes, weights + k * kLanes, weights_step, sums);
            }
          } else if (lanes < kLanes) {
            add_taps<Taps, Stride, false>(source, channel, lanes, weights, weights_step, sums);
          } else if (whole) {
            add_taps<Taps, Stride, true>(source, channel, kLanes, weights, weights_step, sums);
          } else {
            add_taps<Taps, Stride, false>(source, channel, kLanes, weights, weights_step, sums);
          }
          finish<kRun>(epilogue_.target(buffers, strip), count, line * outputs + x, spread,
                       [&](int i, Vec bias) HWY_ATTR { return sums[i] + bias; });
        }
      }
    }
    epilogue_.activate(buffers, strips, line * outputs, outputs);
  }

  ConvProblem problem_;
  Epilogue epilogue_;
  ThreadPool& pool_;
  std::shared_ptr<float> weights_;  // [strip, tap, lane]
};

template <int Taps>
std::unique_ptr<PackedKernel> make_with_taps(const ConvProblem& problem, ThreadPool& pool) {
  if (problem.window.strides[1] == 1)
    return std::make_unique<DepthwiseConv<Taps, 1>>(problem, pool);
  return std::make_unique<DepthwiseConv<Taps, 2>>(problem, pool);
}

std::unique_ptr<PackedKernel> make_kernel(const ConvProblem& problem, ThreadPool& pool) {
  const Window& window = problem.window;
  if (window.strides[1] == 1 || (window.strides[1] == 2 && window.dilations[1] == 1)) {
    if (window.kernel[1] == 3) return make_with_taps<3>(problem, pool);
    if (window.kernel[1] == 5) return make_with_taps<5>(problem, pool);
    if (window.kernel[1] == 7) return make_with_taps<7>(problem, pool);
  }
  return std::make_unique<DepthwiseConv<1, 1>>(problem, pool);
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_kernel);

std::unique_ptr<PackedKernel> make_depthwise(const ConvProblem& problem, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(make_kernel)(problem, pool);
}

}  // namespace lamina::cpu
#endif
