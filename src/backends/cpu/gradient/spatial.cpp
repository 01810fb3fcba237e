// The gradients of windows that keep channels apart: pools, and depthwise convolutions' weights.
#include <numeric>

#include "backends/cpu/gradient/gradient.h"
#include "backends/cpu/ops/copy_matrix.h"
#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/reach.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gradient/spatial.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineFloats = 16;

// The cells of one window, for one vector of channels. A size is a number, or a constant.
template <class Size>
struct Cells {
  Size rows;
  Size columns;
  int64_t lanes;  // in use, or more

  // Calls body(cell, its number) in row-major order.
  template <class Float, class Body>
  HWY_INLINE void for_each(Float* first, Steps steps, const Body& body) const {
    const auto visit = [&](int64_t row, int64_t column) LAMINA_INLINE {
      body(first + row * steps.row + column * steps.column,
           splat(static_cast<float>(row * columns + column)));
    };
    if constexpr (std::is_integral_v<Size>) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) visit(row, column);
      }
    } else {
      unroll<Size() * Size()>([&](int cell) LAMINA_INLINE { visit(cell / Size(), cell % Size()); });
    }
  }

  HWY_INLINE Vec first_maximum(const float* x, Steps steps) const {
    Vec best = load(x, lanes);
    Vec winner = zero();
    for_each(x, steps, [&](const float* cell, Vec number) LAMINA_INLINE {
      const Vec value = load(cell, lanes);
      winner = hn::IfThenElse(value > best, number, winner);
      best = hn::Max(value, best);
    });
    return winner;
  }
};

// Windows overlap, so a job takes some channels of a whole image.
class PoolGradientKernel final : public OpKernel {
 public:
  PoolGradientKernel(const Task& task, Context& context)
      : OpKernel("unpool", task, context), op_(std::get<PoolGradient>(task.op)) {
    for (const int axis : {0, 1}) {
      for (int64_t index = 0; index < input_view(1).shape[2 + axis]; ++index) {
        reaches_[axis].push_back(reach_of(op_.pool, axis, index, op_.size[axis]));
      }
    }
  }

  void run(const Buffers& buffers) const override {
    const Shape& shape = output_view().shape;
    const int64_t threads = pool().threads();
    const int64_t cuts = shape[0] >= 4 * threads ? 1 : threads / std::gcd(threads, shape[0]);
    const int64_t width = round_up(ceil_div(shape[1], cuts), kLineFloats);
    const int64_t parts = ceil_div(shape[1], width);
    pool().run(shape[0] * parts, [&](int64_t job, int) {
      const int64_t channel = job % parts * width;
      unpool(buffers, job / parts, channel, std::min(width, shape[1] - channel));
    });
  }

 private:
  Steps tap_steps(int64_t pitch) const {
    const Pair& dilations = op_.pool.window.dilations;
    return {dilations[0] * op_.size[1] * pitch, dilations[1] * pitch};
  }

  void unpool(const Buffers& buffers, int64_t image, int64_t channel, int64_t count) const {
    static constexpr float kZero = 0;
    const auto [height, width] = op_.size;
    const bool is_max = op_.pool.kind == Pool::Kind::max;
    const int64_t x_pitch = is_max ? row_pitch(input_view(0), 1) : 0;
    const int64_t dy_pitch = row_pitch(input_view(1), 1);
    const int64_t dx_pitch = row_pitch(output_view(), 1);
    const int64_t windows = std::ssize(reaches_[0]) * std::ssize(reaches_[1]);
    const float* x =
        is_max ? input(buffers, 0) + image * height * width * x_pitch + channel : nullptr;
    const float* dy = input(buffers, 1) + image * windows * dy_pitch + channel;
    float* dx = buffers.output() + image * height * width * dx_pitch + channel;
    // Lines are cleared just before their first window, while they still stay in the cache.
    int64_t cleared = 0;
    const auto clear_to = [&](int64_t line) {
      if (line <= cleared) return;
      copy_(&kZero, {0, 0}, dx + cleared * width * dx_pitch, {dx_pitch, 1},
            (line - cleared) * width, count);
      cleared = line;
    };
    for (const Reach& down : reaches_[0]) {
      clear_to(down.first + (down.count - 1) * op_.pool.window.dilations[0] + 1);
      for (const Reach& across : reaches_[1]) {
        const int64_t pixel = down.first * width + across.first;
        if (down.count * across.count > 0) {
          spread({down.count, across.count, count}, down.weight * across.weight,
                 is_max ? x + pixel * x_pitch : nullptr, tap_steps(x_pitch), dy,
                 dx + pixel * dx_pitch, tap_steps(dx_pitch));
        }
        dy += dy_pitch;
      }
    }
    clear_to(height);
  }

  // Adds one window's gradient to its cells. `x` is null for an average.
  static HWY_INLINE void spread(Cells<int64_t> cells, float weight, const float* x, Steps x_steps,
                                const float* dy, float* dx, Steps dx_steps) {
    int64_t channel = 0;
    const auto spread_vector = [&](const auto& window) LAMINA_INLINE {
      const Vec given = HWY_NAMESPACE::load(dy + channel, window.lanes);
      const Vec winner = x != nullptr ? window.first_maximum(x + channel, x_steps) : zero();
      window.for_each(dx + channel, dx_steps, [&](float* cell, Vec number) LAMINA_INLINE {
        const Vec share =
            x != nullptr ? hn::IfThenElseZero(winner == number, given) : given * splat(weight);
        store(HWY_NAMESPACE::load(cell, window.lanes) + share, cell, window.lanes);
      });
    };
    if (cells.rows == 3 && cells.columns == 3) {
      for (; channel + kLanes <= cells.lanes; channel += kLanes)
        spread_vector(Cells<std::integral_constant<int, 3>>{{}, {}, kLanes});
    }
    for (; channel < cells.lanes; channel += kLanes) {
      spread_vector(Cells<int64_t>{cells.rows, cells.columns, cells.lanes - channel});
    }
  }

  PoolGradient op_;
  std::array<std::vector<Reach>, 2> reaches_;
  CopyMatrix copy_ = matrix_copier(DType::f32);
};

// Each job sums some lines of the batch into its own [taps, channels].
class DepthwiseGradientKernel final : public OpKernel {
 public:
  DepthwiseGradientKernel(const Task& task, Context& context)
      : OpKernel("depthwise", task, context),
        window_(std::get<WeightGradient>(task.op).window),
        channels_(input_view().shape[1]),
        pitch_(round_up(channels_, kLineFloats)),
        lines_(input_view(1).shape[0] * input_view(1).shape[2]),
        parts_(std::min<int64_t>(lines_, pool().threads())) {}

  void run(const Buffers& buffers) const override {
    auto* sums = reinterpret_cast<float*>(buffers.scratch);
    const int64_t size = window_.taps() * pitch_;
    pool().run(parts_, [&](int64_t part, int) {
      std::fill_n(sums + part * size, size, 0.0F);
      for (int64_t line = lines_ * part / parts_; line < lines_ * (part + 1) / parts_; ++line) {
        add_line(buffers, line, sums + part * size);
      }
    });
    for (int64_t part = 1; part < parts_; ++part) {
      for (int64_t i = 0; i < size; i += kLanes) {
        store(HWY_NAMESPACE::load(sums + i) + HWY_NAMESPACE::load(sums + part * size + i),
              sums + i);
      }
    }
    matrix_copier(DType::f32)(sums, {1, pitch_}, buffers.output(), {window_.taps(), 1}, channels_,
                              window_.taps());
  }

 private:
  size_t scratch_bytes() const override { return parts_ * window_.taps() * pitch_ * sizeof(float); }

  void add_line(const Buffers& buffers, int64_t line, float* sums) const {
    const Shape& from = input_view(0).shape;
    const Shape& to = input_view(1).shape;
    const int64_t x_pitch = row_pitch(input_view(0), 1);
    const int64_t dy_pitch = row_pitch(input_view(1), 1);
    const int64_t stride = window_.strides[1];
    for (int64_t tap = 0; tap < window_.taps(); ++tap) {
      const int64_t row = line % to[2] * window_.strides[0] - window_.pad_begin[0] +
                          tap / window_.kernel[1] * window_.dilations[0];
      const int64_t left = tap % window_.kernel[1] * window_.dilations[1] - window_.pad_begin[1];
      const int64_t begin = steps_below(0, left, stride);
      const int64_t end = std::min(to[3], steps_below(from[3], left, stride));
      if (row < 0 || row >= from[2] || begin >= end) continue;
      const int64_t pixel = (line / to[2] * from[2] + row) * from[3] + left + begin * stride;
      add_products(input(buffers, 0) + pixel * x_pitch, stride * x_pitch,
                   input(buffers, 1) + (line * to[3] + begin) * dy_pitch, dy_pitch, end - begin,
                   sums + tap * pitch_);
    }
  }

  void add_products(const float* x, int64_t x_step, const float* dy, int64_t dy_step,
                    int64_t pixels, float* sums) const {
    const int64_t channels = channels_;
    int64_t channel = 0;
    const auto add = [&]<int Vectors>(int64_t count) LAMINA_INLINE {
      std::array<Vec, Vectors> totals{};
      unroll<Vectors>([&](int v) LAMINA_INLINE { totals[v] = zero(); });
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        unroll<Vectors>([&](int v) LAMINA_INLINE {
          const int64_t at = channel + v * kLanes;
          totals[v] = hn::MulAdd(HWY_NAMESPACE::load(x + pixel * x_step + at, count),
                                 HWY_NAMESPACE::load(dy + pixel * dy_step + at, count), totals[v]);
        });
      }
      unroll<Vectors>([&](int v) LAMINA_INLINE {
        store(HWY_NAMESPACE::load(sums + channel) + totals[v], sums + channel);
        channel += kLanes;
      });
    };
    while (channel + 4 * kLanes <= channels) add.template operator()<4>(kLanes);
    if (channel + 2 * kLanes <= channels) add.template operator()<2>(kLanes);
    while (channel < channels) add.template operator()<1>(channels - channel);
  }

  Window window_;
  int64_t channels_;
  int64_t pitch_;
  int64_t lines_;
  int64_t parts_;
};

}  // namespace

std::unique_ptr<HostKernel> make_pool_gradient(const Task& task, Context& context) {
  return std::make_unique<PoolGradientKernel>(task, context);
}

std::unique_ptr<HostKernel> make_depthwise_gradient(const Task& task, Context& context) {
  return std::make_unique<DepthwiseGradientKernel>(task, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_pool_gradient);
std::unique_ptr<HostKernel> make_pool_gradient(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_pool_gradient)(task, context);
}

HWY_EXPORT(make_depthwise_gradient);
std::unique_ptr<HostKernel> make_depthwise_gradient(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_depthwise_gradient)(task, context);
}

}  // namespace lamina::cpu
#endif
