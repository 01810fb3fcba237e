// Winograd's algorithm. A job transforms a block of input tiles, multiplies each point of them by
// that point's weight matrix, and transforms the products back, all within one core's cache.

#include <fmt/core.h>

#include "backends/cpu/conv/gemm_conv.h"
#include "backends/cpu/conv/transforms.h"

namespace lamina::cpu {
namespace {

// How one axis of the picture is tiled. A dilated convolution is an ordinary one on each of the
// interleaved grids of pixels `step` apart, so its tiles are spread out by that step.
struct Axis {
  struct Span {
    int64_t output;   // the first one
    int64_t outputs;  // how many of them exist
    int64_t input;    // the first that is not padding
    Range real;       // the points that are not padding
  };

  Axis(const ConvProblem& problem, int axis, int64_t tile)
      : outputs(tile),
        taps(problem.window.kernel[axis]),
        points(tile + taps - 1),
        step(problem.window.dilations[axis]),
        transform(transforms(points)) {
    const int64_t size = problem.output_size[axis];
    for (int64_t base = 0; base < size; base += tile * step) {
      for (int64_t first = base; first < std::min(size, base + step); ++first) {
        const int64_t origin = first - problem.window.pad_begin[axis];
        const auto points_before = [&](int64_t cell) {
          return std::min(points, ceil_div(std::max<int64_t>(cell - origin, 0), step));
        };
        const Range real{points_before(0), points_before(problem.input_size[axis])};
        spans.push_back({first, std::min(tile, ceil_div(size - first, step)),
                         real.size() > 0 ? origin + real.begin * step : 0, real});
      }
    }
  }

  std::vector<float> filter_coefficients() const {
    std::vector<float> matrix;
    for (int index = 0; index < points; ++index) {
      for (int tap = 0; tap < taps; ++tap) {
        matrix.push_back(
            static_cast<float>(toom_cook::filter_coefficient(points, taps, index, tap)));
      }
    }
    return matrix;
  }

  int64_t outputs;
  int64_t taps;
  int64_t points;
  int64_t step;
  const Transforms& transform;
  std::vector<Span> spans;
};

class WinogradConv final : public GemmConv {
 public:
  WinogradConv(const ConvProblem& problem, const ConvChoice& choice, ThreadPool& pool, Axis y,
               Axis x)
      : GemmConv(problem, choice, pool, problem.batch * std::ssize(y.spans) * std::ssize(x.spans),
                 y.points * x.points, problem.group_channels()),
        y_(std::move(y)),
        x_(std::move(x)) {
    int64_t widest = problem.channels;
    for (int64_t part = 0; part < column_parts_; ++part) {
      widest = std::max(widest, gemm_.strips_of(part_panels(part)).size() * gemm_.lanes());
    }
    pitch_ = Gemm::padded_pitch(widest);
    slot_ = Gemm::padded_pitch(block_rows() * pitch_);
  }

  KernelInfo info() const override {
    return describe(fmt::format("winograd {}x{}", y_.outputs, x_.outputs),
                    static_cast<double>(rows_ * points()) *
                        static_cast<double>(problem_.filters() * problem_.group_channels()));
  }

  void pack(std::shared_ptr<float> storage) override {
    const std::vector<float> down = y_.filter_coefficients();
    const std::vector<float> across = x_.filter_coefficients();
    const int64_t taps = problem_.window.taps();
    const int64_t matrix_floats =
        static_cast<int64_t>(gemm_.weight_bytes() / sizeof(float)) / points();
    const auto arrange = [&](const float* filters, int64_t width, const Gemm::RowFinder& row) {
      const int64_t line = x_.taps * width;
      std::vector<float> half(y_.points * line);
      for (int64_t channel = 0; channel < problem_.group_channels(); ++channel) {
        y_.transform.filter(down.data(), y_.taps, filters + channel * taps * width, line,
                            half.data(), line, line);
        float* out = row(0, channel);
        for (int64_t i = 0; i < y_.points; ++i, out += x_.points * matrix_floats) {
          x_.transform.filter(across.data(), x_.taps, &half[i * line], width, out, matrix_floats,
                              width);
        }
      }
    };
    std::vector<float> sizes;
    for (int i = 0; i < y_.points; ++i) {
      for (int j = 0; j < x_.points; ++j) {
        sizes.push_back(static_cast<float>(toom_cook::input_norm(y_.points, i) *
                                           toom_cook::input_norm(x_.points, j)));
      }
    }
    gemm_.pack(
        problem_, std::move(storage), pool_, arrange, [&](int64_t entry) { return entry / taps; },
        [&](int64_t matrix) { return sizes[matrix]; });
  }

 private:
  struct Place {
    int64_t image;
    const Axis::Span& y;
    const Axis::Span& x;
  };

  int64_t points() const { return y_.points * x_.points; }
  // Point p is transformed into slot p + 1, and its product replaces the point before it.
  int64_t scratch_floats() const override { return (points() + 1) * slot_; }

  Place place(int64_t tile) const {
    const int64_t line = tile / std::ssize(x_.spans);
    return {line / std::ssize(y_.spans), y_.spans[line % std::ssize(y_.spans)],
            x_.spans[tile % std::ssize(x_.spans)]};
  }

  void transform_inputs(const float* input, const Job& job, RowFacts& facts) const {
    const auto [height, width] = problem_.input_size;
    const int64_t pitch = problem_.input_pitch;
    const int64_t channels = problem_.channels;
    const float* gains = gemm_.is_mixed() ? gemm_.gains(0) : nullptr;
    TileBuffer buffer;
    for (int64_t row = 0; row < job.rows.size(); ++row) {
      const auto [image, y, x] = place(job.rows.begin + row);
      const InputTile tile{input + ((image * height + y.input) * width + x.input) * pitch,
                           y_.step * width * pitch, x_.step * pitch, y.real, x.real};
      RowScale scale{1, 1, false};
      if (gains != nullptr) {
        scale = gemm_.balance().measure_patch(
            {tile.data, y.real.size(), tile.row_step, x.real.size(), tile.column_step}, channels,
            gains);
      }
      facts.scales[row] = scale.backward;
      facts.spiky[row] = scale.spiky;
      float* out = job.scratch + slot_ + row * pitch_;
      for (int64_t channel = 0; channel < channels; channel += gemm_.lanes()) {
        y_.transform.input_columns(tile, channel, channels - channel, x_.points, buffer);
        x_.transform.input_rows(buffer, y_.points, gains ? gains + channel : nullptr, scale.forward,
                                out + channel, slot_);
      }
    }
  }

  void multiply(const Job& job, RowFacts& facts) const {
    const int64_t first_strip = gemm_.strips_of(job.panels).begin;
    const int64_t chunks = gemm_.chunks();
    Region upcoming;
    Block block{.pitch = pitch_,
                .rows = job.rows.size(),
                .facts = gemm_.is_mixed() ? &facts : nullptr,
                .any_spiky = facts.any_spiky({0, job.rows.size()}),
                .to_scratch = true,
                .upcoming = &upcoming};
    for (block.matrix = 0; block.matrix < points(); ++block.matrix) {
      float* products = job.scratch + block.matrix * slot_;
      for (block.chunk = 0; block.chunk < chunks; ++block.chunk) {
        const Range depth = gemm_.chunk(block.chunk);
        const float* after = block.chunk + 1 < chunks
                                 ? gemm_.panel_data(block.matrix, block.chunk + 1, job.panels.begin)
                             : block.matrix + 1 < points()
                                 ? gemm_.panel_data(block.matrix + 1, 0, job.panels.begin)
                                 : weights_after(job);
        for (int64_t first = job.panels.begin; first < job.panels.end; first = block.panels.end) {
          block.panels = gemm_.group_run(first, job.panels.end);
          block.data = products + slot_ + gemm_.panels()[first].group * problem_.group_channels() +
                       depth.begin;
          block.next_panel = block.panels.end < job.panels.end
                                 ? gemm_.panel_data(block.matrix, block.chunk, block.panels.end)
                                 : after;
          if (gemm_.is_mixed()) {
            gemm_.balance().row_terms(block.data, pitch_, block.rows, depth.size(),
                                      facts.terms.data());
          }
          gemm_.multiply(block, [&](int64_t strip) {
            float* out = products + (strip - first_strip) * gemm_.lanes();
            return Target{out, pitch_, block.chunk > 0 ? out : nullptr};
          });
        }
      }
    }
  }

  void transform_outputs(const Buffers& buffers, const Job& job, const RowFacts& facts) const {
    const auto [height, width] = problem_.output_size;
    const Range strips = gemm_.strips_of(job.panels);
    const Pair steps{y_.step * width, x_.step};
    TileBuffer buffer;
    for (int64_t row = 0; row < job.rows.size(); ++row) {
      const auto [image, y, x] = place(job.rows.begin + row);
      const int64_t pixel = (image * height + y.output) * width + x.output;
      const float* products = job.scratch + row * pitch_;
      for (int64_t strip = strips.begin; strip < strips.end; ++strip, products += gemm_.lanes()) {
        y_.transform.output_columns(products, slot_, x_.points, y_.outputs, buffer);
        x_.transform.output_rows(buffer, y.outputs, x.outputs, x_.outputs, facts.scales[row],
                                 gemm_.epilogue().target(buffers, strip), pixel, steps);
      }
      for (int64_t i = 0; i < y.outputs; ++i) {
        gemm_.epilogue().activate(buffers, strips, pixel + i * steps[0], x.outputs, steps[1]);
      }
    }
  }

  void run_job(const Buffers& buffers, const Job& job) const override {
    RowFacts facts;
    transform_inputs(buffers.input(kData), job, facts);
    multiply(job, facts);
    transform_outputs(buffers, job, facts);
  }

  Axis y_;
  Axis x_;
  int64_t pitch_;  // from one tile to the next in a slot
  int64_t slot_;
};

}  // namespace

std::unique_ptr<PackedKernel> make_winograd(const ConvProblem& problem, const ConvChoice& choice,
                                            ThreadPool& pool) {
  return std::make_unique<WinogradConv>(problem, choice, pool, Axis(problem, 0, choice.tile[0]),
                                        Axis(problem, 1, choice.tile[1]));
}

}  // namespace lamina::cpu
