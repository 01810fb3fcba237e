// Batch norm in both directions. Each kernel passes once over the pixels, in the order of memory.
#include "backends/cpu/gradient/gradient.h"
#include "backends/cpu/ops/op_kernel.h"
#include "core/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gradient/normalization.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gradient/slopes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRowsAtOnce = 4;  // share the loads and stores of what each channel has

// Some channels of some pixels.
struct Spot {
  int64_t row;
  int64_t channel;
  int64_t count;  // of the lanes in use, or more
};

template <class Float>
struct Rows {
  Float* data;
  int64_t pitch;

  HWY_INLINE Float* address(const Spot& at, int row) const {
    return data + (at.row + row) * pitch + at.channel;
  }
  HWY_INLINE Vec get(const Spot& at, int row) const { return load(address(at, row), at.count); }
  HWY_INLINE void set(const Spot& at, int row, Vec value) const {
    store(value, address(at, row), at.count);
  }
};

// What a job keeps for a vector of channels. Lanes past the last channel hold nothing of use.
struct Channels {
  Vec mean;
  Vec gain;  // scale / deviation
  Vec shift;
  Vec first;  // two sums, or what is made of them
  Vec second;
};

// The pixels are cut into a fixed number of parts, so sums do not depend on which thread is faster.
class RowKernel : public OpKernel {
 protected:
  RowKernel(std::string name, const Task& task, Context& context)
      : OpKernel(std::move(name), task, context),
        channels_(input_view().shape[1]),
        vectors_(ceil_div(channels_, kLanes)),
        rows_(input_view().size() / channels_),
        parts_(count_parts()) {}

  size_t scratch_bytes() const override { return parts_ * part_vectors() * sizeof(Channels); }

  Rows<const float> rows_of(const Buffers& buffers, size_t index) const {
    const float* data = input(buffers, index);
    return {data, data != nullptr ? row_pitch(input_view(index), 1) : 0};
  }
  Rows<float> output_rows(const Buffers& buffers) const {
    return {buffers.output(), row_pitch(output_view(), 1)};
  }
  Vec per_channel(const Buffers& buffers, size_t index, int64_t vector) const {
    return HWY_NAMESPACE::load(input(buffers, index) + vector * kLanes,
                               channels_ - vector * kLanes);
  }
  void store_channels(Vec value, float* to, int64_t vector) const {
    store(value, to + vector * kLanes, channels_ - vector * kLanes);
  }

  int64_t first_row(int64_t part) const { return rows_ * part / parts_; }
  Channels* table(const Buffers& buffers, int64_t part) const {
    return reinterpret_cast<Channels*>(buffers.scratch) + part * part_vectors();
  }

  // For each part: fills its table with `start(vector, first row)`, and then calls
  // `body(rows, spot, channels)` on each vector of each group of rows. `rows` is a constant.
  template <class Start, class Body>
  void sweep(const Buffers& buffers, const Start& start, const Body& body) const {
    pool().run(parts_, [&](int64_t part, int) HWY_ATTR {
      const Body local = body;  // which no store can change
      Channels* const entries = table(buffers, part);
      const int64_t channels = channels_;
      const auto across = [&](auto rows, int64_t row) LAMINA_INLINE {
        int64_t channel = 0;
        Channels* entry = entries;
        for (; channel + kLanes <= channels; channel += kLanes) {
          local(rows, Spot{row, channel, kLanes}, *entry++);
        }
        if (channel < channels) local(rows, Spot{row, channel, channels - channel}, *entry);
      };
      int64_t row = first_row(part);
      const int64_t end = first_row(part + 1);
      for (int64_t vector = 0; vector < vectors_; ++vector) entries[vector] = start(vector, row);
      for (; row + kRowsAtOnce <= end; row += kRowsAtOnce) {
        across(std::integral_constant<int, kRowsAtOnce>(), row);
      }
      for (; row < end; ++row) across(std::integral_constant<int, 1>(), row);
    });
  }

  int64_t channels_;
  int64_t vectors_;
  int64_t rows_;
  int64_t parts_;

 private:
  int64_t part_vectors() const { return round_up(vectors_, 4); }  // shares no cache line

  // A part must be worth waking a thread, and its rows must outweigh its table.
  int64_t count_parts() const {
    constexpr int64_t kLeastElements = 8192;
    constexpr int64_t kManyRows = 1024;
    const int64_t threads = pool().threads();
    const int64_t wanted = threads > 1 && rows_ >= kManyRows * threads ? 4 * threads : threads;
    return std::clamp<int64_t>(rows_ * channels_ / kLeastElements, 1, std::min(wanted, rows_));
  }
};

// Each group of rows is measured from the mean so far, so a large mean costs no accuracy.
// `first` is the sum of the squared distances from `mean`, and `second` counts the rows.
class MomentsKernel final : public RowKernel {
 public:
  MomentsKernel(const Task& task, Context& context) : RowKernel("moments", task, context) {}

  void run(const Buffers& buffers) const override {
    const Rows x = rows_of(buffers, kData);
    const auto start = [&](int64_t vector, int64_t row) HWY_ATTR {
      const Vec mean = x.get({row, vector * kLanes, channels_ - vector * kLanes}, 0);
      return Channels{mean, zero(), zero(), zero(), zero()};
    };
    sweep(buffers, start, [x](auto rows, const Spot& at, Channels& entry) LAMINA_INLINE {
      Vec sum = zero();
      Vec squares = zero();
      unroll<rows>([&](int row) LAMINA_INLINE {
        const Vec distance = x.get(at, row) - entry.mean;
        sum += distance;
        squares = hn::MulAdd(distance, distance, squares);
      });
      absorb(entry, splat(rows), sum, squares);
    });
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      Channels all = table(buffers, 0)[vector];
      for (int64_t part = 1; part < parts_; ++part) {
        const Channels& next = table(buffers, part)[vector];
        const Vec sum = (next.mean - all.mean) * next.second;
        absorb(all, next.second, sum, hn::MulAdd(sum, next.mean - all.mean, next.first));
      }
      store_channels(all.mean, buffers.output(0), vector);
      store_channels(hn::Abs(all.first) / all.second, buffers.output(1), vector);
    }
  }

 private:
  // Takes in more rows, given the sums of their distances from the mean and of those squared.
  static HWY_INLINE void absorb(Channels& entry, Vec rows, Vec sum, Vec squares) {
    entry.second += rows;
    const Vec move = sum / entry.second;
    entry.mean += move;
    entry.first += hn::NegMulAdd(sum, move, squares);
  }
};

// A kernel that has the inputs of Normalize.
class NormalizingKernel : public RowKernel {
 protected:
  NormalizingKernel(std::string name, const Normalize& op, const Task& task, Context& context)
      : RowKernel(std::move(name), task, context), epsilon_(op.epsilon), split_(op.activation) {}

  Vec inverse_deviation(const Buffers& buffers, int64_t vector) const {
    return splat(1) /
           hn::Sqrt(per_channel(buffers, Normalize::kVariance, vector) + splat(epsilon_));
  }
  Channels channels(const Buffers& buffers, int64_t vector) const {
    return {per_channel(buffers, Normalize::kMean, vector),
            per_channel(buffers, Normalize::kScale, vector) * inverse_deviation(buffers, vector),
            per_channel(buffers, Normalize::kShift, vector), zero(), zero()};
  }
  auto starter(const Buffers& buffers) const {
    return [this, &buffers](int64_t vector, int64_t) HWY_ATTR { return channels(buffers, vector); };
  }

  // Gives x - mean, and g, for a pixel.
  auto gradient_reader(const Buffers& buffers) const {
    return [x = rows_of(buffers, kData), dy = rows_of(buffers, kResidual), low = split_.low,
            high = split_.high](const Spot& at, int row, const Channels& entry) LAMINA_INLINE {
      const Vec centred = x.get(at, row) - entry.mean;
      const Vec y = hn::MulAdd(centred, entry.gain, entry.shift);
      return std::array{centred, pass_clamp(y, dy.get(at, row), splat(low), splat(high))};
    };
  }

  float epsilon_;
  SplitActivation split_;
};

class NormalizeKernel final : public NormalizingKernel {
 public:
  NormalizeKernel(const Task& task, Context& context)
      : NormalizingKernel("normalize", std::get<Normalize>(task.op), task, context) {}

  void run(const Buffers& buffers) const override {
    const Rows y = output_rows(buffers);
    sweep(buffers, starter(buffers),
          [x = rows_of(buffers, kData), residual = rows_of(buffers, kResidual), y, low = split_.low,
           high = split_.high](auto rows, const Spot& at, const Channels entry) LAMINA_INLINE {
            unroll<rows>([&](int row) LAMINA_INLINE {
              Vec sum = hn::MulAdd(x.get(at, row) - entry.mean, entry.gain, entry.shift);
              if (residual.data != nullptr) sum += residual.get(at, row);
              y.set(at, row, clamp(sum, splat(low), splat(high)));
            });
          });
    if (split_.rest.is_identity()) return;
    share(rows_, channels_, [&](int64_t begin, int64_t end) {
      float* first = y.data + begin * y.pitch;
      activate(split_.rest, first, y.pitch, first, y.pitch, end - begin, channels_);
    });
  }
};

class SumsKernel final : public NormalizingKernel {
 public:
  SumsKernel(const Task& task, Context& context)
      : NormalizingKernel("sums", std::get<NormalizeSums>(task.op).forward, task, context) {}

  void run(const Buffers& buffers) const override {
    sweep(buffers, starter(buffers),
          [read = gradient_reader(buffers)](auto rows, const Spot& at, Channels& entry)
              LAMINA_INLINE {
                Vec products = zero();
                Vec sum = zero();
                unroll<rows>([&](int row) LAMINA_INLINE {
                  const auto [centred, g] = read(at, row, entry);
                  products = hn::MulAdd(g, centred, products);
                  sum += g;
                });
                entry.first += products;
                entry.second += sum;
              });
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      Vec products = zero();
      Vec sum = zero();
      for (int64_t part = 0; part < parts_; ++part) {
        products += table(buffers, part)[vector].first;
        sum += table(buffers, part)[vector].second;
      }
      store_channels(products * inverse_deviation(buffers, vector), buffers.output(0), vector);
      store_channels(sum, buffers.output(1), vector);
    }
  }
};

// g loses `first` times x - mean, and `second`.
class GradientKernel final : public NormalizingKernel {
 public:
  GradientKernel(const Task& task, Context& context)
      : NormalizingKernel("normalize", std::get<NormalizeGradient>(task.op).forward, task,
                          context) {}

  void run(const Buffers& buffers) const override {
    const auto start = [&](int64_t vector, int64_t) HWY_ATTR {
      Channels entry = channels(buffers, vector);
      if (task().input(NormalizeGradient::kScaleGradient) == nullptr) return entry;
      const Vec count = splat(static_cast<float>(rows_));
      entry.first = per_channel(buffers, NormalizeGradient::kScaleGradient, vector) *
                    inverse_deviation(buffers, vector) / count;
      entry.second = per_channel(buffers, NormalizeGradient::kShiftGradient, vector) / count;
      return entry;
    };
    sweep(buffers, start,
          [read = gradient_reader(buffers), dx = output_rows(buffers)](
              auto rows, const Spot& at, const Channels entry) LAMINA_INLINE {
            unroll<rows>([&](int row) LAMINA_INLINE {
              const auto [centred, g] = read(at, row, entry);
              dx.set(at, row, (g - hn::MulAdd(centred, entry.first, entry.second)) * entry.gain);
            });
          });
  }
};

}  // namespace

std::unique_ptr<HostKernel> make_normalization(const Task& task, Context& context) {
  if (task.input(kData)->view.size() == 0) return nullptr;
  if (std::holds_alternative<Moments>(task.op))
    return std::make_unique<MomentsKernel>(task, context);
  if (std::holds_alternative<Normalize>(task.op))
    return std::make_unique<NormalizeKernel>(task, context);
  if (std::holds_alternative<NormalizeSums>(task.op))
    return std::make_unique<SumsKernel>(task, context);
  return std::make_unique<GradientKernel>(task, context);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(make_normalization);
std::unique_ptr<HostKernel> make_normalization(const Task& task, Context& context) {
  return HWY_DYNAMIC_DISPATCH(make_normalization)(task, context);
}

}  // namespace lamina::cpu
#endif
