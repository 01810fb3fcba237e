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
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < count; i += kLanes) {
      store(from ? load(from + row * from_pitch + i, count - i) : zero(), to + row * to_pitch + i);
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
  DirectConv(const ConvProblem& problem, const ConvChoice& choice, ThreadPool& pool)
      : GemmConv(problem, choice, pool, problem.pixels(), 1, problem.filter_size()),
        pitch_(Gemm::padded_pitch(gemm_.chunk(0).size() + kMaxLanes)) {}

  KernelInfo info() const override {
    return describe(problem_.window.taps() == 1 ? "gemm" : "direct", problem_.multiply_adds());
  }

  void pack(std::shared_ptr<float> storage) override {
    const auto row_of = [taps = problem_.window.taps(), channels = problem_.group_channels()](
                            int64_t entry) { return entry % taps * channels + entry / taps; };
    const auto arrange = [&](const float* filters, int64_t width, const Gemm::RowFinder& row) {
      for (int64_t entry = 0; entry < problem_.filter_size(); ++entry) {
        std::copy_n(filters + entry * width, width, row(0, row_of(entry)));
      }
    };
    gemm_.pack(problem_, std::move(storage), pool_, arrange, row_of, [](int64_t) { return 1.0F; });
  }

 private:
  bool reads_in_place() const { return problem_.is_pointwise() && !gemm_.is_mixed(); }
  int64_t scratch_floats() const override { return reads_in_place() ? 0 : block_rows() * pitch_; }

  // Fills in the block's rows, a few at a time so that they stay in the first-level cache.
  void prepare_rows(const float* input, const Job& job, int64_t group, RowFacts& facts,
                    Block& block) const {
    const Range depth = gemm_.chunk(block.chunk);
    const int64_t input_pitch = problem_.input_pitch;
    input += group * problem_.group_channels();
    const float* pixels = input + job.rows.begin * input_pitch + depth.begin;
    block.data = reads_in_place() ? pixels : job.scratch;
    block.pitch = reads_in_place() ? input_pitch : pitch_;
    if (!gemm_.is_mixed()) {
      if (!reads_in_place()) gather_(problem_, input, job.rows, depth, job.scratch, pitch_);
      return;
    }
    const int64_t step = round_up(ceil_div(4096, depth.size()), 4);
    for (int64_t row = 0; row < block.rows; row += step) {
      const int64_t count = std::min(step, block.rows - row);
      float* to = job.scratch + row * pitch_;
      const bool pointwise = problem_.is_pointwise();
      if (!pointwise) {
        gather_(problem_, input, {job.rows.begin + row, job.rows.begin + row + count}, depth, to,
                pitch_);
      }
      gemm_.balance().scale_rows(pointwise ? pixels + row * input_pitch : to,
                                 pointwise ? input_pitch : pitch_, to, pitch_, count, depth.size(),
                                 gemm_.gains(group) + depth.begin, &facts.scales[row],
                                 &facts.spiky[row]);
      gemm_.balance().row_terms(to, pitch_, count, depth.size(), &facts.terms[row]);
    }
    block.facts = &facts;
    block.any_spiky = facts.any_spiky({0, block.rows});
  }

  void run_job(const Buffers& buffers, const Job& job) const override {
    const float* input = buffers.input(kData);
    const int64_t chunks = gemm_.chunks();
    Region upcoming;
    if (problem_.is_pointwise() && problem_.input_pitch < 2 * problem_.channels) {
      upcoming = {input + job.next_rows.begin * problem_.input_pitch,
                  job.next_rows.size() * problem_.input_pitch * int64_t{sizeof(float)}};
    }
    RowFacts facts;
    Block block{.rows = job.rows.size(),
                .pixel = job.rows.begin,
                .upcoming = &upcoming,
                .panels_left = job.panels.size() * chunks};
    for (int64_t first = job.panels.begin; first < job.panels.end; first = block.panels.end) {
      block.panels = gemm_.group_run(first, job.panels.end);
      for (block.chunk = 0; block.chunk < chunks; ++block.chunk) {
        const bool last = block.chunk + 1 == chunks;
        prepare_rows(input, job, gemm_.panels()[first].group, facts, block);
        block.next_panel = !last ? gemm_.panel_data(0, block.chunk + 1, first)
                           : block.panels.end < job.panels.end
                               ? gemm_.panel_data(0, 0, block.panels.end)
                               : weights_after(job);
        gemm_.multiply(block, [&](int64_t strip) {
          return gemm_.epilogue().target(buffers, strip, block.chunk == 0, last);
        });
        block.panels_left -= block.panels.size();
      }
    }
    gemm_.epilogue().activate(buffers, gemm_.strips_of(job.panels), job.rows.begin,
                              job.rows.size());
  }

  int64_t pitch_;
  decltype(&HWY_NAMESPACE::gather) gather_ = HWY_DYNAMIC_DISPATCH(gatherer)();
};

}  // namespace

std::unique_ptr<PackedKernel> make_direct(const ConvProblem& problem, const ConvChoice& choice,
                                          ThreadPool& pool) {
  return std::make_unique<DirectConv>(problem, choice, pool);
}

}  // namespace lamina::cpu
#endif
