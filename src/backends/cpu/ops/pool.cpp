#include <fmt/core.h>

#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"
#include "backends/cpu/ops/reach.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/pool.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/ops/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// The work of one output row. Pointers are to its first channel.
struct Row {
  const float* x;  // the first input row that the windows cover
  float* y;
  const float* bias;  // never null
  Reach reach;
  std::span<const Reach> columns;
  int64_t width;  // of the input
  int64_t x_pitch;
  int64_t y_pitch;
  int64_t bias_stride;
  int64_t row_step;  // from one tap to the next
  int64_t column_step;
  SplitActivation activation;
  bool has_epilogue;
};

// Pools `kVectors` vectors of channels along a row. Only a lone vector may be partly filled.
template <class Fold, int kVectors>
class Strip {
 public:
  HWY_INLINE Strip(const Row& row, int64_t channel, int64_t count)
      : row_(row), count_(kVectors == 1 ? count : kLanes) {
    row_.x += channel;
    row_.y += channel;
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) {
      bias_[i] = load_strided(row.bias + (channel + i * kLanes) * row.bias_stride, row.bias_stride,
                              count_);
    }
  }

  HWY_INLINE void any_window() {
    for (const Reach& reach : row_.columns) {
      if (reach.count == 0 || row_.reach.count == 0) {
        emit(filled(kAverages ? 0 : std::numeric_limits<float>::lowest()), reach);
        continue;
      }
      const float* top = row_.x + reach.first * row_.x_pitch;
      Cells result = column(top);
      for (int64_t tap = 1; tap < reach.count; ++tap) {
        result = fold(result, column(top + tap * row_.column_step));
      }
      emit(result, reach);
    }
  }

  // Windows three cells wide overlap, so each column is folded once and then kept in registers.
  HWY_INLINE void three_wide(int64_t start, int64_t stride) {
    Cells left = padded_column(start);
    if (stride == 2) {
      for (const Reach& reach : row_.columns) {
        const Cells pair = fold(left, padded_column(start + 1));
        left = padded_column(start += 2);
        emit(fold(pair, left), reach);
      }
      return;
    }
    Cells last = padded_column(++start);
    Cells pair = fold(left, last);
    for (const Reach& reach : row_.columns) {
      const Cells next = padded_column(++start);
      emit(fold(next, pair), reach);
      pair = fold(next, last);
      last = next;
    }
  }

 private:
  using Cells = std::array<Vec, kVectors>;
  static constexpr bool kAverages = std::is_same_v<Fold, Sum>;

  HWY_INLINE static Cells filled(float value) {
    Cells cells{};
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) cells[i] = splat(value);
    return cells;
  }

  HWY_INLINE static Cells fold(const Cells& a, const Cells& b) {
    Cells cells{};
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) cells[i] = Fold()(a[i], b[i]);
    return cells;
  }

  HWY_INLINE Cells read(const float* pixel) const {
    Cells cells{};
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) cells[i] = load(pixel + i * kLanes, count_);
    return cells;
  }

  HWY_INLINE Cells column(const float* top) const {
    const int64_t step = row_.row_step;
    if (HWY_LIKELY(row_.reach.count == 3)) {
      return fold(fold(read(top), read(top + step)), read(top + 2 * step));
    }
    Cells result = read(top);
    for (int64_t tap = 1; tap < row_.reach.count; ++tap) {
      result = fold(result, read(top + tap * step));
    }
    return result;
  }

  HWY_INLINE Cells padded_column(int64_t index) const {
    if (HWY_UNLIKELY(index < 0 || index >= row_.width)) return filled(Fold::kNeutral);
    return column(row_.x + index * row_.x_pitch);
  }

  HWY_INLINE void emit(Cells cells, const Reach& reach) {
    if (kAverages || row_.has_epilogue) {
      const Vec weight = splat(kAverages ? reach.weight * row_.reach.weight : 1);
      LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) {
        cells[i] = clamp(hn::MulAdd(cells[i], weight, bias_[i]), splat(row_.activation.low),
                         splat(row_.activation.high));
      }
    }
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) store(cells[i], row_.y + i * kLanes, count_);
    row_.y += row_.y_pitch;
  }

  Row row_;
  int64_t count_;
  Cells bias_{};
};

template <class Fold>
class PoolKernel final : public OpKernel {
 public:
  PoolKernel(const Task& task, const Pool& op, Context& context)
      : OpKernel(fmt::format("{} pool {}x{}", op.kind == Pool::Kind::max ? "max" : "average",
                             op.window.kernel[0], op.window.kernel[1]),
                 task, context),
        op_(op) {}

  void load() override {
    OpKernel::load();
    const Window& window = op_.window;
    three_wide_ = window.kernel[1] == 3 && window.dilations[1] == 1 && window.strides[1] <= 2;
    for (const int axis : {0, 1}) {
      for (int64_t index = 0; index < output_view().shape[2 + axis]; ++index) {
        reaches_[axis].push_back(reach_of(op_, axis, index, input_view().shape[2 + axis]));
        three_wide_ = three_wide_ && reaches_[axis].back().count > 0;
      }
    }
  }

  void run(const Buffers& buffers) const override {
    const Shape& in = input_view().shape;
    const Shape& out = output_view().shape;
    const Row first = first_row(buffers);
    share(out[0] * out[2], in[1] * in[3] * op_.window.kernel[0], [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        Row row = first;
        row.reach = reaches_[0][index % out[2]];
        row.x += (index / out[2] * in[2] + row.reach.first) * in[3] * row.x_pitch;
        row.y += index * out[3] * row.y_pitch;
        pool_row(row, out[1]);
      }
    });
  }

 private:
  Row first_row(const Buffers& buffers) const {
    static constexpr float kNoBias = 0;
    const float* bias = input(buffers, 1);
    const int64_t width = input_view().shape[3];
    const int64_t pitch = row_pitch(input_view(), 1);
    return {.x = input(buffers),
            .y = buffers.output(),
            .bias = bias != nullptr ? bias : &kNoBias,
            .columns = reaches_[1],
            .width = width,
            .x_pitch = pitch,
            .y_pitch = row_pitch(output_view(), 1),
            .bias_stride = bias != nullptr ? input_view(1).strides[0] : 0,
            .row_step = op_.window.dilations[0] * width * pitch,
            .column_step = op_.window.dilations[1] * pitch,
            .activation = SplitActivation(op_.activation),
            .has_epilogue = bias != nullptr || !op_.activation.is_identity()};
  }

  void pool_row(const Row& row, int64_t channels) const {
    int64_t channel = 0;
    for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes) strip<4>(row, channel, kLanes);
    for (; channel + 2 * kLanes <= channels; channel += 2 * kLanes) strip<2>(row, channel, kLanes);
    for (; channel < channels; channel += kLanes) strip<1>(row, channel, channels - channel);
    activate(row.activation.rest, row.y, row.y_pitch, row.y, row.y_pitch, std::ssize(row.columns),
             channels);
  }

  template <int kVectors>
  HWY_NOINLINE void strip(const Row& row, int64_t channel, int64_t count) const {
    Strip<Fold, kVectors> work(row, channel, count);
    three_wide_ ? work.three_wide(-op_.window.pad_begin[1], op_.window.strides[1])
                : work.any_window();
  }

  Pool op_;
  std::array<std::vector<Reach>, 2> reaches_;
  bool three_wide_ = false;
};

}  // namespace

std::unique_ptr<HostKernel> make_pool(const Task& task, Context& context) {
  const Pool& op = std::get<Pool>(task.op);
  if (op.kind == Pool::Kind::max) return std::make_unique<PoolKernel<Maximum>>(task, op, context);
  return std::make_unique<PoolKernel<Sum>>(task, op, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_pool);
std::unique_ptr<HostKernel> make_pool(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_pool)(task, context);
}

}  // namespace lamina::cpu
#endif
