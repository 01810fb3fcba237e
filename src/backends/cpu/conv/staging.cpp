#include "backends/cpu/conv/staging.h"

#include <algorithm>

#include "core/math.h"

namespace lamina::cpu {
namespace {

// The cells of an axis, padding included, that some window covers.
int64_t reach(const ConvProblem& problem, int axis) {
  return (problem.output_size[axis] - 1) * problem.window.strides[axis] +
         problem.window.extent(axis);
}

class StagedConv final : public PackedKernel {
 public:
  StagedConv(const ConvProblem& problem, bool phases, ThreadPool& pool,
             std::unique_ptr<PackedKernel> inner)
      : problem_(problem),
        staged_(staged_problem(problem, phases)),
        block_(phases ? problem.window.strides : Pair{1, 1}),
        line_floats_(staged_.input_size[1] * staged_.input_pitch),
        bytes_(round_up(problem.batch * staged_.input_size[0] * line_floats_, 64) * sizeof(float)),
        pool_(pool),
        inner_(std::move(inner)) {}

  KernelInfo info() const override {
    KernelInfo info = inner_->info();
    if (block_ != Pair{1, 1}) info.name += " phased";
    info.scratch_bytes += bytes_;
    info.gain *= problem_.multiply_adds() / staged_.multiply_adds();
    return info;
  }

  void pack(std::shared_ptr<float> storage) override { inner_->pack(std::move(storage)); }

  void run(const Buffers& buffers) const override {
    auto* staged = reinterpret_cast<float*>(buffers.scratch);
    pool_.run_ranges(problem_.batch * staged_.input_size[0], 8192 / line_floats_,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t line = begin; line < end; ++line) {
                         stage_line(buffers.input(kData), line, staged + line * line_floats_);
                       }
                     });
    std::array<const std::byte*, kResidual + 1> inputs{};
    std::copy(buffers.inputs.begin(), buffers.inputs.end(), inputs.begin());
    inputs[kData] = buffers.scratch;
    inner_->run({inputs, buffers.outputs, buffers.scratch + bytes_});
  }

 private:
  // Cells that no window covers stay zero, so that whatever they hold cannot reach an output.
  void stage_line(const float* input, int64_t line, float* out) const {
    const auto [height, width] = problem_.input_size;
    const auto [top, left] = problem_.window.pad_begin;
    const int64_t channels = problem_.channels;
    const float* image = input + line / staged_.input_size[0] * height * width *
                                     (problem_.is_planar() ? channels : problem_.input_pitch);
    const int64_t right = std::min(left + width, reach(problem_, 1));
    std::fill_n(out, line_floats_, 0.0F);
    for (int64_t phase = 0; phase < block_[0] * block_[1]; ++phase) {
      const int64_t y = line % staged_.input_size[0] * block_[0] + phase / block_[1] - top;
      if (y < 0 || y >= height || y + top >= reach(problem_, 0)) continue;
      const int64_t shift = phase % block_[1];
      const int64_t begin = ceil_div(std::max<int64_t>(left - shift, 0), block_[1]);
      const int64_t end = ceil_div(std::max<int64_t>(right - shift, 0), block_[1]);
      copy_pixels(image, y * width + begin * block_[1] + shift - left, end - begin,
                  out + begin * staged_.input_pitch + phase * channels);
    }
  }

  void copy_pixels(const float* image, int64_t first, int64_t count, float* out) const {
    const int64_t step = block_[1];
    const int64_t pitch = staged_.input_pitch;
    if (!problem_.is_planar()) {
      for (int64_t x = 0; x < count; ++x) {
        std::copy_n(image + (first + x * step) * problem_.input_pitch, problem_.channels,
                    out + x * pitch);
      }
      return;
    }
    const int64_t plane = problem_.input_size[0] * problem_.input_size[1];
    for (int64_t channel = 0; channel < problem_.channels; ++channel) {
      const float* from = image + channel * plane + first;
      _Pragma("GCC unroll 4") for (int64_t x = 0; x < count; ++x) {
        out[x * pitch + channel] = from[x * step];
      }
    }
  }

  ConvProblem problem_;
  ConvProblem staged_;
  Pair block_;
  int64_t line_floats_;
  size_t bytes_;
  ThreadPool& pool_;
  std::unique_ptr<PackedKernel> inner_;
};

}  // namespace

ConvProblem staged_problem(const ConvProblem& problem, bool phases) {
  ConvProblem staged = problem;
  staged.window.pad_begin = staged.window.pad_end = {0, 0};
  staged.input_pitch = problem.channels;
  staged.input_size = {reach(problem, 0), reach(problem, 1)};
  if (!phases) return staged;

  const Window old = problem.window;
  staged.channels *= old.strides[0] * old.strides[1];
  staged.input_pitch = round_up(staged.channels, vector_lanes());
  for (const int axis : {0, 1}) {
    staged.window.strides[axis] = 1;
    staged.window.kernel[axis] = ceil_div(old.kernel[axis], old.strides[axis]);
    staged.input_size[axis] = problem.output_size[axis] + staged.window.kernel[axis] - 1;
  }
  staged.read_filters = [old, window = staged.window, size = staged.filter_size(),
                         channels = problem.channels,
                         read = problem.read_filters](int64_t first, int64_t count, float* out) {
    std::vector<float> filters(count * channels * old.taps());
    read(first, count, filters.data());
    std::fill_n(out, count * size, 0.0F);
    for (int64_t tap = 0; tap < old.taps(); ++tap) {
      const int64_t y = tap / old.kernel[1];
      const int64_t x = tap % old.kernel[1];
      const int64_t phase = y % old.strides[0] * old.strides[1] + x % old.strides[1];
      float* to = out + phase * channels * window.taps() + y / old.strides[0] * window.kernel[1] +
                  x / old.strides[1];
      for (int64_t filter = 0; filter < count; ++filter) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          to[filter * size + channel * window.taps()] =
              filters[(filter * channels + channel) * old.taps() + tap];
        }
      }
    }
  };
  return staged;
}

std::unique_ptr<PackedKernel> make_staged(const ConvProblem& problem, bool phases, ThreadPool& pool,
                                          std::unique_ptr<PackedKernel> inner) {
  return std::make_unique<StagedConv>(problem, phases, pool, std::move(inner));
}

}  // namespace lamina::cpu
