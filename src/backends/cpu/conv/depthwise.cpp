#include "backends/cpu/conv/depthwise.h"

#include "backends/cpu/conv/epilogue.h"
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

// Where a run of outputs is on its line, and which of its input columns are not padding.
struct Run {
  int64_t first;
  int64_t count;
  int64_t left;   // the first input column
  uint32_t real;  // a bit for each
};

// The rows of the window that are not padding, for one line of outputs.
template <class Element>
struct Rows {
  const Element* data;
  int64_t step;
  int64_t count;
  const float* weights;
  int64_t weights_step;
};

// The sums of one run, for one vector of channels.
class Sums {
 public:
  HWY_INLINE Sums() {
    unroll<kRun>([&](int x) LAMINA_INLINE { sums_[x] = zero(); });
  }

  // Adds `Taps` columns of the window. Output x reads the columns from x Stride on.
  template <int Taps, int Stride, class Element, class Read>
  HWY_INLINE void add(Rows<Element> rows, int64_t column_step, const Read& read) {
    for (; rows.count > 0;
         --rows.count, rows.data += rows.step, rows.weights += rows.weights_step) {
      std::array<Vec, Taps> taps{};
      unroll<Taps>([&](int k) LAMINA_INLINE { taps[k] = load(rows.weights + k * kLanes); });
      const Element* pixel = rows.data;
      unroll<(kRun - 1) * Stride + Taps>([&](int column) LAMINA_INLINE {
        const Vec value = read(pixel, column);
        pixel += column_step;
        unroll<kRun>([&](int x) LAMINA_INLINE {
          const int k = column - x * Stride;
          if (k >= 0 && k < Taps) sums_[x] = hn::MulAdd(value, taps[k], sums_[x]);
        });
      });
    }
  }

  HWY_INLINE Vec operator[](int x) const { return sums_[x]; }

 private:
  std::array<Vec, kRun> sums_{};
};

// Taps = 1 serves any window, one column of it at a time.
template <class Element, int Taps, int Stride>
class DepthwiseConv final : public PackedKernel {
 public:
  DepthwiseConv(const ConvProblem& problem, ThreadPool& pool)
      : problem_(problem), epilogue_(problem, 1), pool_(pool) {
    plan_runs();
  }

  KernelInfo info() const override {
    return {"depthwise", 0, epilogue_.strips().size() * strip_floats() * sizeof(float)};
  }

  void pack(std::shared_ptr<float> storage) override {
    weights_ = std::move(storage);
    epilogue_.load_bias(problem_);
    for (const Epilogue::Strip& strip : epilogue_.strips()) {
      float* out = weights_.get() + strip.filter / kLanes * strip_floats();
      problem_.read_filters(strip.filter, strip.count, out, kLanes);
      const float* scales = epilogue_.scales(strip.filter);
      for (int64_t i = 0; scales != nullptr && i < strip_floats(); i += kLanes) {
        store(HWY_NAMESPACE::load(out + i) * HWY_NAMESPACE::load(scales), out + i);
      }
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
  // The columns of a full run that the usual padding does not reach, and so need no test.
  static constexpr uint32_t kInner = (1U << (kColumns - Taps / 2)) - (1U << (Taps / 2));

  int64_t strip_floats() const { return problem_.window.taps() * kLanes; }

  // With stride 1, a dilated window is a plain one on each grid of pixels that far apart.
  int64_t spread() const { return Taps == 1 ? 1 : problem_.window.dilations[1]; }
  int64_t column_step() const { return Taps == 1 ? problem_.window.strides[1] : spread(); }
  int64_t passes() const { return problem_.window.kernel[1] / Taps; }

  // Lists the runs of a line, each once for every pass that it takes over the window.
  void plan_runs() {
    const Window& window = problem_.window;
    const int64_t outputs = problem_.output_size[1];
    for (int64_t base = 0; base < outputs; base += kRun * spread()) {
      for (int64_t x = base; x < std::min(outputs, base + spread()); ++x) {
        for (int64_t pass = 0; pass < passes(); ++pass) {
          Run run{x, std::min<int64_t>(kRun, ceil_div(outputs - x, spread())),
                  x * window.strides[1] - window.pad_begin[1] + pass * window.dilations[1], 0};
          for (int64_t column = 0; column < (run.count - 1) * Stride + Taps; ++column) {
            const int64_t cell = run.left + column * column_step();
            run.real |= static_cast<uint32_t>(cell >= 0 && cell < problem_.input_size[1]) << column;
          }
          runs_.push_back(run);
        }
      }
    }
  }

  Rows<Element> rows_of(const Element* input, int64_t line) const {
    const Window& window = problem_.window;
    const auto [height, width] = problem_.input_size;
    const int64_t top = line % problem_.output_size[0] * window.strides[0] - window.pad_begin[0];
    const auto taps_before = [&](int64_t y) {
      return std::min(window.kernel[0], steps_below(y, top, window.dilations[0]));
    };
    const Range taps{taps_before(0), taps_before(height)};
    const int64_t row_floats = width * problem_.input_pitch;
    const int64_t first =
        line / problem_.output_size[0] * height + top + taps.begin * window.dilations[0];
    const int64_t weights_step = window.kernel[1] * kLanes;
    return {input + first * row_floats, window.dilations[0] * row_floats, taps.size(),
            weights_.get() + taps.begin * weights_step, weights_step};
  }

  HWY_INLINE void add_pass(Rows<Element> rows, const Run& run, int64_t lanes, Sums& sums) const {
    const int64_t step = column_step() * problem_.input_pitch;
    const uint32_t real = run.real;
    const Vec offset = splat(zero_point_);
    rows.data += run.left * problem_.input_pitch;
    if ((real & kInner) == kInner && lanes >= kLanes) {
      sums.add<Taps, Stride>(rows, step, [&](const Element* pixel, int column) LAMINA_INLINE {
        return ((kInner | real) >> column & 1) != 0 ? load_real(pixel, kLanes, offset) : zero();
      });
      return;
    }
    sums.add<Taps, Stride>(rows, step, [&](const Element* pixel, int column) LAMINA_INLINE {
      return HWY_LIKELY((real >> column & 1) != 0) ? load_real(pixel, lanes, offset) : zero();
    });
  }

  void run_line(const Buffers& buffers, int64_t line, Range strips) const {
    const Rows line_rows = rows_of(reinterpret_cast<const Element*>(buffers.inputs[kData]), line);
    const int64_t pixel = line * problem_.output_size[1];
    const int64_t count = Taps == 1 ? passes() : 1;
    for (const Run* run = runs_.data(); run != runs_.data() + runs_.size(); run += count) {
      Target target = epilogue_.target(buffers, strips.begin);
      for (int64_t strip = strips.begin; strip < strips.end; ++strip, target.advance(kLanes)) {
        target.count = problem_.channels - strip * kLanes;
        Rows rows = line_rows;
        rows.data += strip * kLanes;
        rows.weights += strip * strip_floats();
        Sums sums;
        for (int64_t pass = 0; pass < count; ++pass, rows.weights += kLanes) {
          add_pass(rows, run[pass], target.count, sums);
        }
        finish_as<sizeof(Element) == 1, kRun>(target, run->count, pixel + run->first, spread(),
                                              [&](int x, Vec bias)
                                                  LAMINA_INLINE { return sums[x] + bias; });
      }
    }
    epilogue_.activate(buffers, strips, pixel, problem_.output_size[1]);
  }

  ConvProblem problem_;
  Epilogue epilogue_;
  ThreadPool& pool_;
  float zero_point_ = static_cast<float>(problem_.zero_point());
  std::vector<Run> runs_;
  std::shared_ptr<float> weights_;  // [strip, tap, lane]
};

template <class Element, int Taps>
std::unique_ptr<PackedKernel> make_with_taps(const ConvProblem& problem, ThreadPool& pool) {
  if (problem.window.strides[1] == 1)
    return std::make_unique<DepthwiseConv<Element, Taps, 1>>(problem, pool);
  return std::make_unique<DepthwiseConv<Element, Taps, 2>>(problem, pool);
}

template <class Element>
std::unique_ptr<PackedKernel> make_for(const ConvProblem& problem, ThreadPool& pool) {
  const Window& window = problem.window;
  if (window.strides[1] == 1 || (window.strides[1] == 2 && window.dilations[1] == 1)) {
    if (window.kernel[1] == 3) return make_with_taps<Element, 3>(problem, pool);
    if (window.kernel[1] == 5) return make_with_taps<Element, 5>(problem, pool);
    if (window.kernel[1] == 7) return make_with_taps<Element, 7>(problem, pool);
  }
  return std::make_unique<DepthwiseConv<Element, 1, 1>>(problem, pool);
}

std::unique_ptr<PackedKernel> make_kernel(const ConvProblem& problem, ThreadPool& pool) {
  return problem.quantized ? make_for<uint8_t>(problem, pool) : make_for<float>(problem, pool);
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
