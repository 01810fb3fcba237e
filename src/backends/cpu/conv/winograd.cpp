// Winograd's algorithm. A job transforms a block of input tiles, multiplies each point of them by
// that point's weight matrix, and transforms the products back, in one worker's scratch.

#include <fmt/core.h>

#include "backends/cpu/conv/gemm_conv.h"
#include "backends/cpu/conv/transforms.h"

namespace lamina::cpu {
namespace {

// With few channels the product is too short to fetch all that comes next, so transforms help.
constexpr int64_t kFetchSteps = 8;

static_assert(toom_cook::kMaxPoints <= kMaxPatchColumns);

// How one axis of the picture is tiled. A dilated convolution is an ordinary one on each of the
// interleaved grids of pixels `step` apart, so its tiles are spread out by that step.
struct TiledAxis {
  struct Span {
    int64_t output;   // the first one
    int64_t outputs;  // how many of them exist
    int64_t input;    // the first that is not padding
    Range real;       // the points that are not padding
  };

  TiledAxis(const ConvProblem& problem, int axis, int64_t tile)
      : outputs(tile),
        taps(problem.window.kernel[axis]),
        points(tile + taps - 1),
        step(problem.window.dilations[axis]),
        transform(transforms(points, problem.quantized.has_value())) {
    const int64_t size = problem.output_size[axis];
    for (int64_t base = 0; base < size; base += tile * step) {
      for (int64_t first = base; first < std::min(size, base + step); ++first) {
        const int64_t origin = first - problem.window.pad_begin[axis];
        const auto points_before = [&](int64_t cell) {
          return std::min(points, steps_below(cell, origin, step));
        };
        const Range real{points_before(0), points_before(problem.input_size[axis])};
        spans.push_back({first, std::min(tile, ceil_div(size - first, step)),
                         real.size() > 0 ? origin + real.begin * step : 0, real});
      }
    }
  }

  int64_t outputs;
  int64_t taps;
  int64_t points;
  int64_t step;
  const Transforms& transform;
  std::vector<Span> spans;
};

// The point at infinity sees only the last tap, which the shorter phases of a filter lack.
std::vector<PackedWeights::Matrix> matrices_of(const GemmConv::Setup& setup, int height,
                                               int width) {
  std::vector<PackedWeights::Matrix> matrices;
  for (int i = 0; i < height; ++i) {
    for (int j = 0; j < width; ++j) {
      const Range depth = setup.staging
                              ? setup.staging->channels_reaching(i == height - 1, j == width - 1)
                              : Range{0, setup.problem.group_channels()};
      matrices.push_back({depth, static_cast<float>(toom_cook::input_norm(height, i) *
                                                    toom_cook::input_norm(width, j))});
    }
  }
  return matrices;
}

class WinogradConv final : public GemmConv {
 public:
  WinogradConv(const Setup& setup, TiledAxis y, TiledAxis x)
      : GemmConv(setup, {std::ssize(y.spans), std::ssize(x.spans)},
                 matrices_of(setup, static_cast<int>(y.points), static_cast<int>(x.points))),
        y_(std::move(y)),
        x_(std::move(x)),
        phased_(setup.choice.phases) {
    const int64_t width = std::max(problem_.channels, widest_part());
    pitch_ = padded_pitch(width);
    slot_ = padded_pitch(block_rows() * pitch_);
  }

  KernelInfo info() const override {
    return describe(
        fmt::format("winograd {}x{}{}", y_.outputs, x_.outputs, phased_ ? " phased" : ""));
  }

  void pack(std::shared_ptr<float> storage) override {
    const std::vector<float> down = toom_cook::filter_matrix(y_.points, y_.taps);
    const std::vector<float> across = toom_cook::filter_matrix(x_.points, x_.taps);
    const int64_t taps = problem_.window.taps();
    const auto transform = [&](const float* filters, int64_t width, int64_t channel, float* rows) {
      const int64_t line = x_.taps * width;
      std::array<TileBuffer, kMaxTileVectors> buffer;
      auto* half = reinterpret_cast<float*>(buffer.data());
      y_.transform.filter(down.data(), y_.taps, filters + channel * taps * width, line, half);
      for (int64_t i = 0; i < y_.points; ++i) {
        x_.transform.filter(across.data(), x_.taps, half + i * line, width,
                            rows + i * x_.points * width);
      }
    };
    epilogue_.load_bias(problem_);
    weights_.pack(problem_, std::move(storage), pool_, transform,
                  [&](int64_t entry) { return entry / taps; });
  }

 private:
  struct Place {
    int64_t image;
    const TiledAxis::Span& y;
    const TiledAxis::Span& x;
  };

  int64_t points() const { return y_.points * x_.points; }
  // Point p is transformed into slot p + 1, and its product replaces the point before it.
  int64_t scratch_floats() const override { return (points() + 1) * slot_; }

  Place place(int64_t tile) const {
    const int64_t line = tile / std::ssize(x_.spans);
    return {line / std::ssize(y_.spans), y_.spans[line % std::ssize(y_.spans)],
            x_.spans[tile % std::ssize(x_.spans)]};
  }

  void transform_inputs(const Job& job, Gemm& gemm) const {
    const auto [height, width] = problem_.input_size;
    const int64_t pitch = problem_.input_pitch;
    const int64_t channels = problem_.channels;
    const float* gains = weights_.has_gains() ? weights_.gains(0) : nullptr;
    TileBuffer buffer;
    for (int64_t row = 0; row < job.rows.size(); ++row) {
      const auto [image, y, x] = place(job.rows.begin + row);
      const int64_t first = ((image * height + y.input) * width + x.input) * pitch;
      const InputTile tile{job.input + first * problem_.input_bytes(),
                           y_.step * width * pitch,
                           x_.step * pitch,
                           y.real,
                           x.real,
                           static_cast<float>(problem_.zero_point())};
      RowScale scale{1, 1, false};
      if (weights_.is_mixed()) {
        scale = balance_.measure_patch({static_cast<const float*>(tile.data), y.real.size(),
                                        tile.row_step, x.real.size(), tile.column_step},
                                       channels, gains);
      }
      gemm.facts().scales[row] = scale.backward;
      gemm.facts().spiky[row] = scale.spiky;
      float* out = job.scratch + slot_ + row * pitch_;
      for (int64_t channel = 0; channel < channels; channel += weights_.lanes()) {
        gemm.lookahead().fetch(kFetchSteps);
        y_.transform.input_columns(tile, channel, channels - channel, x_.points, buffer);
        x_.transform.input_rows(buffer, y_.points, gains ? gains + channel : nullptr, scale.forward,
                                out + channel, slot_);
      }
    }
  }

  void multiply(const Job& job, const PackedWeights::Slab& slab, Gemm& gemm) const {
    float* products = job.scratch + slab.matrix * slot_;
    float* first_strip = products - weights_.strips_of(job.panels).begin * weights_.lanes();
    for (Range run{0, job.panels.begin}; run.end < job.panels.end;) {
      run = weights_.group_run(run.end, job.panels.end);
      float* rows = products + slot_ + slab.depth.begin +
                    weights_.panels()[run.begin].group * group_channels_;
      const float* after = run.end < job.panels.end ? weights_.data(slab, run.end)
                           : &slab != &weights_.slabs().back()
                               ? weights_.data((&slab)[1], job.panels.begin)
                               : job.weights_after;
      if (weights_.is_mixed()) {
        balance_.row_terms(rows, pitch_, job.rows.size(), slab.depth.size(), gemm.facts());
      } else if (narrow_rows_ != nullptr) {
        narrow_rows_(rows, pitch_, rows, pitch_, job.rows.size(), slab.depth.size(), nullptr,
                     gemm.facts(), 0);
      }
      gemm.multiply({rows, pitch_, slab, run, after}, first_strip);
    }
  }

  void transform_outputs(const Buffers& buffers, const Job& job, Gemm& gemm) const {
    const auto [height, width] = problem_.output_size;
    const Range strips = weights_.strips_of(job.panels);
    const Pair steps{y_.step * width, x_.step};
    TileBuffer buffer;
    for (int64_t row = 0; row < job.rows.size(); ++row) {
      const auto [image, y, x] = place(job.rows.begin + row);
      const int64_t pixel = (image * height + y.output) * width + x.output;
      const float* products = job.scratch + row * pitch_;
      const float scale = weights_.is_mixed() ? gemm.facts().scales[row] : 1;
      for (int64_t strip = strips.begin; strip < strips.end;
           ++strip, products += weights_.lanes()) {
        gemm.lookahead().fetch(kFetchSteps);
        y_.transform.output_columns(products, slot_, x_.points, y_.outputs, buffer);
        x_.transform.output_rows(buffer, y.outputs, x.outputs, x_.outputs, scale,
                                 epilogue_.target(buffers, strip), pixel, steps);
      }
      for (int64_t i = 0; i < y.outputs && !epilogue_.only_clamps(); ++i) {
        epilogue_.activate(buffers, strips, pixel + i * steps[0], x.outputs, steps[1]);
      }
    }
  }

  void run_job(const Buffers& buffers, const Job& job, Gemm& gemm) const override {
    transform_inputs(job, gemm);
    for (const PackedWeights::Slab& slab : weights_.slabs()) multiply(job, slab, gemm);
    transform_outputs(buffers, job, gemm);
  }

  TiledAxis y_;
  TiledAxis x_;
  bool phased_;
  int64_t group_channels_ = problem_.group_channels();
  int64_t pitch_;  // from one tile to the next in a slot
  int64_t slot_;
};

}  // namespace

std::unique_ptr<PackedKernel> make_winograd(const GemmConv::Setup& setup) {
  return std::make_unique<WinogradConv>(setup, TiledAxis(setup.problem, 0, setup.choice.tile[0]),
                                        TiledAxis(setup.problem, 1, setup.choice.tile[1]));
}

}  // namespace lamina::cpu
