#include "backends/cpu/ops/quantized.h"

#include <fmt/core.h>

#include "backends/cpu/ops/copy_matrix.h"
#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/reach.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/quantized.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Rounds `steps`, adds the zero point and saturates. NaN becomes 0.
HWY_INLINE void store_steps(Vec steps, int32_t zero_point, uint8_t* to, int64_t count) {
  store(bound(hn::Round(steps) + splat(static_cast<float>(zero_point)), zero(), splat(255)), to,
        count);
}

// It divides, since a product with the reciprocal would round some ties the other way.
HWY_INLINE void convert(Quantization steps, const float* from, uint8_t* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_steps(load(from + i, count - i) / splat(steps.scale), steps.zero_point, to + i,
                count - i);
  }
}

HWY_INLINE void convert(Quantization steps, const uint8_t* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto centred = load_widened(from + i, count - i) - hn::Set(kInts, steps.zero_point);
    store(hn::ConvertTo(kFloats, centred) * splat(steps.scale), to + i, count - i);
  }
}

// Quantize or Dequantize. A tile whose rows do not suit vectors passes through dense copies.
template <class From, class To>
class ConversionKernel final : public OpKernel {
 public:
  ConversionKernel(const Task& task, Quantization steps, Context& context)
      : OpKernel(kQuantizes ? "quantize" : "dequantize", task, context),
        steps_(steps),
        tiling_(find_matrices(output_view().shape, {output_view().strides, input_view().strides})) {
  }

  void run(const Buffers& buffers) const override {
    const From* x = input<From>(buffers);
    To* y = reinterpret_cast<To*>(buffers.outputs[0]);
    share(tiling_.count(), tiling_.tile_size(), [&](int64_t begin, int64_t end) {
      tiling_.for_each(begin, end,
                       [&](const Tile& tile) { compute(tile, x + tile.at[1], y + tile.at[0]); });
    });
  }

 private:
  static constexpr bool kQuantizes = std::is_same_v<From, float>;

  HWY_NOINLINE void compute(const Tile& tile, const From* x, To* y) const {
    const Steps from = tiling_.matrices().steps(1);
    const Steps to = tiling_.matrices().steps(0);
    if (from.column == 1 && to.column == 1 && tile.columns >= kLanes) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        convert(steps_, x + row * from.row, y + row * to.row, tile.columns);
      }
      return;
    }
    const Steps dense{tile.columns, 1};
    std::array<From, Tiling::kTileSize> before;
    std::array<To, Tiling::kTileSize> after;
    gather_(x, from, before.data(), dense, tile.rows, tile.columns);
    convert(steps_, before.data(), after.data(), tile.rows * tile.columns);
    scatter_(after.data(), dense, y, to, tile.rows, tile.columns);
  }

  Quantization steps_;
  Tiling tiling_;
  CopyMatrix gather_ = matrix_copier(dtype_of<From>());
  CopyMatrix scatter_ = matrix_copier(dtype_of<To>());
};

// The real cells of one window.
struct Patch {
  const uint8_t* first;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  float weight;  // of each in an average

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* cell = first + row * row_step;
      for (int64_t column = 0; column < columns; ++column, cell += column_step) visit(cell);
    }
  }
};

// The last vectors overlap those before them, so there must be enough channels to fill them.
template <int kVectors, class Bytes>
HWY_INLINE void byte_maximum(Bytes tag, const Patch& patch, uint8_t* to, int64_t channels) {
  constexpr int64_t kWidth = hn::MaxLanes(Bytes());
  for (int64_t next = 0; next < channels; next += kVectors * kWidth) {
    const int64_t channel = std::min(next, channels - kVectors * kWidth);
    std::array<hn::Vec<Bytes>, kVectors> peaks;
    LAMINA_UNROLL for (auto& peak : peaks) peak = hn::Zero(tag);
    patch.for_each([&](const uint8_t* cell) LAMINA_INLINE {
      LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) {
        peaks[i] = hn::Max(peaks[i], hn::LoadU(tag, cell + channel + i * kWidth));
      }
    });
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i)
        hn::StoreU(peaks[i], tag, to + channel + i * kWidth);
  }
}

std::string pool_name(const Pool& op) {
  if (op.window == Window{}) return "requantize";
  return fmt::format("uint8 {} pool {}x{}", op.kind == Pool::Kind::max ? "max" : "average",
                     op.window.kernel[0], op.window.kernel[1]);
}

template <bool kAverages, class To>
class BytePoolKernel final : public OpKernel {
 public:
  BytePoolKernel(const Task& task, const QuantizedPool& op, Context& context)
      : OpKernel(pool_name(op.pool), task, context),
        op_(op),
        output_(op.output.value_or(Quantization{})),
        x_pitch_(row_pitch(input_view(), 1)),
        y_pitch_(row_pitch(output_view(), 1)) {}

  void load() override {
    for (const int axis : {0, 1}) {
      for (int64_t index = 0; index < output_view().shape[2 + axis]; ++index) {
        reaches_[axis].push_back(reach_of(op_.pool, axis, index, input_view().shape[2 + axis]));
      }
    }
  }

  void run(const Buffers& buffers) const override {
    const Shape& in = input_view().shape;
    const Shape& out = output_view().shape;
    const uint8_t* x = input<uint8_t>(buffers);
    To* y = reinterpret_cast<To*>(buffers.outputs[0]);
    share(out[0] * out[2], in[1] * in[3], [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const Reach& down = reaches_[0][index % out[2]];
        pool_row(x + (index / out[2] * in[2] + down.first) * in[3] * x_pitch_, down,
                 y + index * out[3] * y_pitch_);
      }
    });
  }

 private:
  HWY_NOINLINE void pool_row(const uint8_t* x, const Reach& down, To* y) const {
    const int64_t channels = input_view().shape[1];
    const Pair& dilations = op_.pool.window.dilations;
    const int64_t row_step = dilations[0] * input_view().shape[3] * x_pitch_;
    for (const Reach& across : reaches_[1]) {
      pool_pixel({x + across.first * x_pitch_, down.count, across.count, row_step,
                  dilations[1] * x_pitch_, down.weight * across.weight},
                 y, channels);
      y += y_pitch_;
    }
  }

  HWY_INLINE void pool_pixel(const Patch& patch, To* y, int64_t channels) const {
    if constexpr (!kAverages && std::is_same_v<To, uint8_t>) {
      constexpr hn::ScalableTag<uint8_t> kWide;
      if (output_ == op_.data && channels >= kLanes) {
        if (channels >= 16 * kLanes) return byte_maximum<4>(kWide, patch, y, channels);
        if (channels >= 4 * kLanes) return byte_maximum<1>(kWide, patch, y, channels);
        return byte_maximum<1>(kLaneBytes, patch, y, channels);
      }
    }
    int64_t channel = 0;
    for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes)
      rescale<4>(patch, channel, y, kLanes);
    for (; channel < channels; channel += kLanes) rescale<1>(patch, channel, y, channels - channel);
  }

  // Only a lone vector may be partly filled.
  template <int kVectors>
  HWY_INLINE void rescale(const Patch& patch, int64_t channel, To* y, int64_t count) const {
    std::array<Ints, kVectors> folds;
    LAMINA_UNROLL for (auto& fold : folds) fold = hn::Zero(kInts);
    patch.for_each([&](const uint8_t* cell) LAMINA_INLINE {
      LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) {
        const auto values = load_widened(cell + channel + i * kLanes, count);
        folds[i] = kAverages ? folds[i] + values : hn::Max(folds[i], values);
      }
    });
    const int64_t cells = patch.rows * patch.columns;
    const auto zeros =
        hn::Set(kInts, static_cast<int32_t>(op_.data.zero_point * (kAverages ? cells : 1)));
    const Vec gain = splat(op_.data.scale / output_.scale * (kAverages ? patch.weight : 1));
    LAMINA_UNROLL for (int i = 0; i < kVectors; ++i) {
      const Vec value = kAverages || cells > 0 ? hn::ConvertTo(kFloats, folds[i] - zeros) * gain
                                               : splat(std::numeric_limits<float>::lowest());
      if constexpr (std::is_same_v<To, float>) {
        store(value, y + channel + i * kLanes, count);
      } else {
        store_steps(value, output_.zero_point, y + channel + i * kLanes, count);
      }
    }
  }

  QuantizedPool op_;
  Quantization output_;
  int64_t x_pitch_;
  int64_t y_pitch_;
  std::array<std::vector<Reach>, 2> reaches_;
};

template <bool kAverages>
std::unique_ptr<HostKernel> make_byte_pool(const Task& task, const QuantizedPool& op,
                                           Context& context) {
  if (op.output) return std::make_unique<BytePoolKernel<kAverages, uint8_t>>(task, op, context);
  return std::make_unique<BytePoolKernel<kAverages, float>>(task, op, context);
}

}  // namespace

std::unique_ptr<HostKernel> make_quantized(const Task& task, Context& context) {
  if (const auto* op = std::get_if<QuantizedPool>(&task.op)) {
    return op->pool.kind == Pool::Kind::average ? make_byte_pool<true>(task, *op, context)
                                                : make_byte_pool<false>(task, *op, context);
  }
  if (const auto* op = std::get_if<Quantize>(&task.op)) {
    if (op->dtype != DType::u8) return nullptr;
    return std::make_unique<ConversionKernel<float, uint8_t>>(task, op->output, context);
  }
  if (task.inputs[0]->view.dtype != DType::u8 || task.input(1) != nullptr) return nullptr;
  return std::make_unique<ConversionKernel<uint8_t, float>>(
      task, std::get<Dequantize>(task.op).data, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_quantized);
std::unique_ptr<HostKernel> make_quantized(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_quantized)(task, context);
}

}  // namespace lamina::cpu
#endif
