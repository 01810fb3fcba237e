// The direct algorithm: each output pixel is a row of the product, gathered a block at a time.

#include "backends/cpu/conv/gemm_conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/direct.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Copies `rows` runs, or zeros if `from` is null. It may write up to a vector past each run.
HWY_INLINE void copy_runs(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                          int64_t rows, int64_t count) {
  if (rows == 0) return;
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto copy = [&](const auto& read) LAMINA_INLINE {
      _Pragma("GCC unroll 4") for (int64_t row = 0; row < rows; ++row)
          store(read(row), to + row * to_pitch + i);
    };
    if (from == nullptr) {
      copy([](int64_t) LAMINA_INLINE { return zero(); });
    } else if (count - i >= kLanes) {
      copy([&](int64_t row) LAMINA_INLINE { return load(from + row * from_pitch + i); });
    } else {
      copy([&](int64_t row) LAMINA_INLINE {
        return load(from + row * from_pitch + i, std::min(count - i, kLanes - 1));
      });
    }
  }
}

// Writes entries `depth` of the windows of some pixels, in the order height, width, channel.
void gather(const ConvProblem& problem, const float* input, Range pixels, Range depth, float* to,
            int64_t to_pitch) {
  const Window& window = problem.window;
  const auto [height, width] = problem.input_size;
  const int64_t channels = problem.group_channels();
  const int64_t pitch = problem.input_pitch;
  // Where pixels touch and none is padding, a whole row of the window is one run.
  const bool joined = pitch == channels && window.dilations[1] == 1 && !window.is_padded();
  const int64_t run = joined ? channels * window.kernel[1] : channels;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t line = pixel / problem.output_size[1];
    const int64_t column = pixel % problem.output_size[1];
    const int64_t count = std::min(pixels.end - pixel, problem.output_size[1] - column);
    const float* image = input + line / problem.output_size[0] * height * width * pitch;
    const int64_t top = line % problem.output_size[0] * window.strides[0] - window.pad_begin[0];
    const int64_t stride = window.strides[1];
    for (int64_t k = depth.begin; k < depth.end;) {
      const int64_t length = std::min(depth.end - k, run - k % run);
      const int64_t tap = k / channels;
      const int64_t y = top + tap / window.kernel[1] * window.dilations[0];
      const int64_t x =
          column * stride - window.pad_begin[1] + tap % window.kernel[1] * window.dilations[1];
      int64_t begin = 0;
      int64_t end = y >= 0 && y < height ? count : 0;
      while (begin < end && x + begin * stride < 0) ++begin;
      while (begin < end && x + (end - 1) * stride >= width) --end;
      float* out = to + (k - depth.begin);
      copy_runs(nullptr, 0, out, to_pitch, begin, length);
      copy_runs(image + (y * width + x + begin * stride) * pitch + k % channels, stride * pitch,
                out + begin * to_pitch, to_pitch, end - begin, length);
      copy_runs(nullptr, 0, out + end * to_pitch, to_pitch, count - end, length);
      k += length;
    }
    pixel += count;
    to += count * to_pitch;
  }
}

auto gatherer() { return &gather; }

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(gatherer);

class DirectConv final : public GemmConv {
 public:
  explicit DirectConv(const Setup& setup)
      : GemmConv(setup, setup.problem.output_size, {{{0, setup.problem.filter_size()}}}),
        pitch_(padded_pitch(weights_.slabs().front().depth.size() + 2 * kMaxLanes)) {}

  KernelInfo info() const override {
    return describe(problem_.window.taps() == 1 ? "gemm" : "direct");
  }

  void pack(std::shared_ptr<float> storage) override {
    const int64_t taps = problem_.window.taps();
    const int64_t channels = problem_.group_channels();
    epilogue_.load_bias(problem_);
    weights_.pack(
        problem_, std::move(storage), pool_,
        [&](const float* filters, int64_t width, int64_t k, float* row) {
          const int64_t entry = taps == 1 ? k : k % channels * taps + k / channels;
          std::copy_n(filters + entry * width, width, row);
        },
        [&](int64_t entry) { return entry % taps * channels + entry / taps; });
  }

 private:
  using Bands = std::array<Band, kMaxBlockRows / kMaxPickingRows>;

  bool reads_in_place() const { return problem_.is_pointwise() && !weights_.is_mixed(); }
  // Each band has a further row for its picks.
  int64_t scratch_floats() const override {
    return reads_in_place() ? 0 : (block_rows() + ceil_div(block_rows(), kMaxPickingRows)) * pitch_;
  }

  // Where a band's rows are: in the input, or gathered into their place in the scratch.
  std::pair<const float*, int64_t> source_of(const float* input, const Job& job, Range rows,
                                             Range depth) const {
    const Range pixels{job.rows.begin + rows.begin, job.rows.begin + rows.end};
    if (problem_.is_pointwise()) {
      return {input + pixels.begin * problem_.input_pitch + depth.begin, problem_.input_pitch};
    }
    float* to = job.scratch + rows.begin * pitch_;
    gather_(problem_, input, pixels, depth, to, pitch_);
    return {to, pitch_};
  }

  // Makes the scaled rows in the scratch, a band at a time, and leaves out the zeros of those bands
  // in which that pays. Returns the bands, or none if all are whole.
  std::span<const Band> pack_rows(const float* input, const Job& job, Range depth,
                                  const float* gains, Bands& bands, RowFacts& facts) const {
    // Picking slows a tile by a tenth, and packing for it costs over half a strip.
    const auto strips = static_cast<double>(weights_.strips_of(job.panels).size());
    const double most_live = (0.88 - 0.6 / strips) * static_cast<double>(depth.size());
    const int64_t count = ceil_div(job.rows.size(), kMaxPickingRows);
    int64_t picking = 0;
    for (int64_t index = 0; index < count; ++index) {
      Band& band = bands[index];
      band = {Range{0, job.rows.size()}.piece(index, count), depth.size(), nullptr};
      const int64_t rows = band.rows.size();
      float* to = job.scratch + band.rows.begin * pitch_;
      const auto [from, from_pitch] = source_of(input, job, band.rows, depth);
      LiveBits live;
      // Data that has shown no zeros is searched only now and then.
      const bool searches = zeros_ != nullptr && (picking > 0 || index % 4 == 0);
      const int64_t kept =
          searches ? zeros_->find_live(from, from_pitch, rows, depth.size(), live) : depth.size();
      if (static_cast<double>(kept) > most_live) {
        balance_.scale_rows(from, from_pitch, to, pitch_, rows, depth.size(), gains, facts,
                            band.rows.begin);
        continue;
      }
      auto* picks = reinterpret_cast<int32_t*>(job.scratch + (block_rows_ + index) * pitch_);
      std::array<float, kMaxSlabDepth + kMaxLanes> kept_gains;
      band.depth = round_up(std::max<int64_t>(kept, 1), kMixedPeriod);
      band.picks = picks;
      ++picking;
      zeros_->keep_live(from, from_pitch, to, pitch_, rows, depth.size(), live, gains,
                        kept_gains.data(), picks);
      balance_.scale_rows(to, pitch_, to, pitch_, rows, band.depth, kept_gains.data(), facts,
                          band.rows.begin);
    }
    return std::span(bands).first(picking > 0 ? count : 0);
  }

  void run_group(const Buffers& buffers, const Job& job, Range panels, Gemm& gemm) const {
    const int64_t group = weights_.panels()[panels.begin].group;
    const float* input = job.input + group * problem_.group_channels();
    for (const PackedWeights::Slab& slab : weights_.slabs()) {
      const float* rows = job.scratch;
      Bands storage;
      std::span<const Band> bands;
      if (reads_in_place()) {
        rows = input + job.rows.begin * problem_.input_pitch + slab.depth.begin;
      } else if (weights_.is_mixed()) {
        bands = pack_rows(input, job, slab.depth, weights_.gains(group) + slab.depth.begin, storage,
                          gemm.facts());
      } else {
        gather_(problem_, input, job.rows, slab.depth, job.scratch, pitch_);
      }
      const float* after = !slab.last ? weights_.data((&slab)[1], panels.begin)
                           : panels.end < job.panels.end
                               ? weights_.data(weights_.slabs()[0], panels.end)
                               : job.weights_after;
      gemm.multiply(
          {rows, reads_in_place() ? problem_.input_pitch : pitch_, slab, panels, after, bands},
          epilogue_, buffers, job.rows.begin);
    }
  }

  void run_job(const Buffers& buffers, const Job& job, Gemm& gemm) const override {
    for (Range run{0, job.panels.begin}; run.end < job.panels.end;) {
      run = weights_.group_run(run.end, job.panels.end);
      run_group(buffers, job, run, gemm);
    }
    epilogue_.activate(buffers, weights_.strips_of(job.panels), job.rows.begin, job.rows.size());
  }

  int64_t pitch_;
  int64_t block_rows_ = block_rows();
  const ZeroRoutines* zeros_ = zero_routines();
  decltype(&HWY_NAMESPACE::gather) gather_ = HWY_DYNAMIC_DISPATCH(gatherer)();
};

}  // namespace

std::unique_ptr<PackedKernel> make_direct(const GemmConv::Setup& setup) {
  return std::make_unique<DirectConv>(setup);
}

}  // namespace lamina::cpu
#endif
