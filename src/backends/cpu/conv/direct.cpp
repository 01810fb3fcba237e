// The direct algorithm: each output pixel is a row of the product, gathered a block at a time.

#include <bit>

#include "backends/cpu/conv/gemm_conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/direct.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Copies `rows` runs, or `padding` if `from` is null. It may write up to a vector past each run.
template <class Element>
HWY_INLINE void copy_runs(const Element* from, int64_t from_pitch, Element* to, int64_t to_pitch,
                          int64_t rows, int64_t count, Vec padding) {
  constexpr int64_t kStep = sizeof(float) * kLanes / sizeof(Element);
  if (rows == 0) return;
  for (int64_t i = 0; i < count; i += kStep) {
    const auto copy = [&](const auto& read) LAMINA_INLINE {
      _Pragma("GCC unroll 4") for (int64_t row = 0; row < rows; ++row)
          store_bits(read(row), to + row * to_pitch + i);
    };
    if (from == nullptr) {
      copy([&](int64_t) LAMINA_INLINE { return padding; });
    } else if (count - i >= kStep) {
      copy([&](int64_t row)
               LAMINA_INLINE { return load_bits(from + row * from_pitch + i, kStep); });
    } else {
      copy([&](int64_t row) LAMINA_INLINE {
        return load_bits(from + row * from_pitch + i, std::min(count - i, kStep - 1));
      });
    }
  }
}

// Writes entries `depth` of the windows of some pixels, in the order height, width, channel.
template <class Element>
void gather(const ConvProblem& problem, const std::byte* source, Range pixels, Range depth,
            float* rows, int64_t row_words) {
  const auto* input = reinterpret_cast<const Element*>(source);
  auto* to = reinterpret_cast<Element*>(rows);
  const int64_t to_pitch = std::is_same_v<Element, float> ? row_words : 4 * row_words;
  const Vec padding =
      splat(std::bit_cast<float>(static_cast<uint32_t>(problem.zero_point()) * 0x01010101U));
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
    const Element* image = input + line / problem.output_size[0] * height * width * pitch;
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
      Element* out = to + (k - depth.begin);
      copy_runs<Element>(nullptr, 0, out, to_pitch, begin, length, padding);
      copy_runs(image + (y * width + x + begin * stride) * pitch + k % channels, stride * pitch,
                out + begin * to_pitch, to_pitch, end - begin, length, padding);
      copy_runs<Element>(nullptr, 0, out + end * to_pitch, to_pitch, count - end, length, padding);
      k += length;
    }
    pixel += count;
    to += count * to_pitch;
  }
}

auto gatherer(bool bytes) { return bytes ? &gather<uint8_t> : &gather<float>; }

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
        pitch_(padded_pitch(weights_.slabs().front().words + 2 * kMaxLanes)),
        gathered_pitch_(padded_pitch(weights_.slabs().front().depth.size() + kMaxLanes)) {}

  KernelInfo info() const override {
    return describe(problem_.window.taps() == 1 ? "gemm" : "direct");
  }

  void pack(std::shared_ptr<float> storage) override {
    const int64_t taps = problem_.window.taps();
    const int64_t channels = problem_.group_channels();
    epilogue_.load_bias(problem_);
    const auto make_row = [&](const float* filters, int64_t width, int64_t k, float* row) {
      std::copy_n(filters + (k % channels * taps + k / channels) * width, width, row);
    };
    weights_.pack(problem_, std::move(storage), pool_,
                  taps > 1 ? make_row : PackedWeights::MakeRows(),
                  [&](int64_t entry) { return entry % taps * channels + entry / taps; });
  }

 private:
  using Bands = std::array<Band, kMaxBlockRows / kMaxPickingRows>;

  // Whether the input's entries go into the product as they are.
  bool is_raw() const { return weights_.product() == Product::plain || weights_.is_exact(); }
  bool reads_in_place() const {
    const int64_t word = entries_in_word(weights_.product());
    const PackedWeights::Slab& last = weights_.slabs().back();
    return problem_.is_pointwise() && is_raw() && last.words * word == last.depth.size() &&
           problem_.input_pitch % word == 0;
  }
  // After the rows come the bands' picks, or the floats of the rows that are being narrowed.
  int64_t scratch_floats() const override {
    if (reads_in_place()) return 0;
    if (is_raw()) return block_rows_ * pitch_;
    return block_rows_ * pitch_ + (weights_.is_mixed()
                                       ? ceil_div(block_rows_, kMaxPickingRows) * pitch_
                                       : kMaxLanes * gathered_pitch_);
  }

  // Where some rows of floats are: in the input, or gathered to `to`.
  std::pair<const float*, int64_t> source_of(const std::byte* input, const Job& job, Range rows,
                                             Range depth, float* to, int64_t to_pitch) const {
    const Range pixels{job.rows.begin + rows.begin, job.rows.begin + rows.end};
    if (problem_.is_pointwise()) {
      return {
          reinterpret_cast<const float*>(input) + pixels.begin * problem_.input_pitch + depth.begin,
          problem_.input_pitch};
    }
    gather_(problem_, input, pixels, depth, to, to_pitch);
    return {to, to_pitch};
  }

  void narrow(const std::byte* input, const Job& job, Range depth, const float* gains,
              RowFacts& facts) const {
    for (int64_t row = 0; row < job.rows.size(); row += kMaxLanes) {
      const Range rows{row, std::min(row + kMaxLanes, job.rows.size())};
      const auto [from, from_pitch] =
          source_of(input, job, rows, depth, job.scratch + block_rows_ * pitch_, gathered_pitch_);
      narrow_rows_(from, from_pitch, job.scratch + row * pitch_, pitch_, rows.size(), depth.size(),
                   gains, facts, row);
    }
  }

  // Makes the scaled rows in the scratch, a band at a time, and leaves out the zeros of those bands
  // in which that pays. Returns the bands, or none if all are whole.
  std::span<const Band> pack_rows(const std::byte* input, const Job& job, Range depth,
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
      const auto [from, from_pitch] = source_of(input, job, band.rows, depth, to, pitch_);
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
    const std::byte* input = job.input + group * problem_.group_channels() * problem_.input_bytes();
    const int64_t word = entries_in_word(weights_.product());
    for (const PackedWeights::Slab& slab : weights_.slabs()) {
      const float* rows = job.scratch;
      Bands storage;
      std::span<const Band> bands;
      const float* gains =
          weights_.has_gains() ? weights_.gains(group) + slab.depth.begin : nullptr;
      if (reads_in_place()) {
        rows = reinterpret_cast<const float*>(input) +
               (job.rows.begin * problem_.input_pitch + slab.depth.begin) / word;
      } else if (is_raw()) {
        gather_(problem_, input, job.rows, slab.depth, job.scratch, pitch_);
      } else if (weights_.is_mixed()) {
        bands = pack_rows(input, job, slab.depth, gains, storage, gemm.facts());
      } else {
        narrow(input, job, slab.depth, gains, gemm.facts());
      }
      const float* after = !slab.last ? weights_.data((&slab)[1], panels.begin)
                           : panels.end < job.panels.end
                               ? weights_.data(weights_.slabs()[0], panels.end)
                               : job.weights_after;
      gemm.multiply({rows, reads_in_place() ? problem_.input_pitch / word : pitch_, slab, panels,
                     after, bands},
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
  int64_t gathered_pitch_;
  int64_t block_rows_ = block_rows();
  const ZeroRoutines* zeros_ = zero_routines();
  decltype(HWY_NAMESPACE::gatherer(false)) gather_ =
      HWY_DYNAMIC_DISPATCH(gatherer)(problem_.quantized.has_value());
};

}  // namespace

std::unique_ptr<PackedKernel> make_direct(const GemmConv::Setup& setup) {
  return std::make_unique<DirectConv>(setup);
}

}  // namespace lamina::cpu
#endif
