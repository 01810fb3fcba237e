// The two algorithms of the weight gradient.
#include <fmt/core.h>

#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/transforms.h"
#include "backends/cpu/gradient/gradient.h"
#include "backends/cpu/gradient/weight_kernel.h"

namespace lamina::cpu {
namespace {

// One product: the filters by every tap of every channel.
class DirectGradient final : public WeightKernel {
 public:
  DirectGradient(const GradientProblem& problem, const GradientChoice& choice, ThreadPool& pool)
      : WeightKernel(problem, choice, problem.patches, {problem.dy, {}, problem.grid({1, 1})},
                     pool) {}

  KernelInfo info() const override { return describe("direct", problem_.window.taps()); }

 private:
  int64_t strips(const Patches& patches, int64_t channels) const {
    return patches.runs() * ceil_div(patches.run_taps() * channels, lanes_);
  }

  Needs needs() const override {
    return {strips(x_, most_channels()) * strip_length_, strips(dy_, kBlockRows) * strip_length_,
            0};
  }

  void pack(const Patches& patches, const Source& source, float* to) const {
    patches.gather(routines_, source.data, source.positions, source.channels, to, strip_length_);
    routines_.finish_strips(to, strips(patches, source.channels.size()), strip_length_,
                            source.positions.size());
  }
  void pack_x(const Source& source, float* to) const override { pack(x_, source, to); }
  void pack_dy(const Source& source, float* to, float*) const override { pack(dy_, source, to); }

  void multiply(const OuterBlock& all, int64_t, float*) const override {
    OuterBlock block = all;
    for (int64_t column = 0; column < all.columns; column += kBlockStrips * lanes_) {
      block.columns = std::min(kBlockStrips * lanes_, all.columns - column);
      routines_.multiply(block);
      block.right += kBlockStrips * strip_length_;
      block.sums += block.columns;
    }
  }
};

// One product for each point of a tile, summed over the tiles. The strips of one vector of channels
// follow each other, point by point.
class WinogradGradient final : public WeightKernel {
 public:
  WinogradGradient(const GradientProblem& problem, const GradientChoice& choice, ThreadPool& pool)
      : WeightKernel(problem, choice,
                     {problem.x, {problem.window.kernel, choice.tile}, problem.grid(choice.tile)},
                     {problem.dy, {choice.tile, choice.tile}, problem.grid(choice.tile)}, pool),
        points_(problem.points(choice.tile)),
        count_(points_[0] * points_[1]),
        down_(transforms(points_[0])),
        across_(transforms(points_[1])),
        coefficients_{toom_cook::filter_matrix(points_[0], choice.tile[0]),
                      toom_cook::filter_matrix(points_[1], choice.tile[1])} {}

  KernelInfo info() const override {
    return describe(fmt::format("winograd {}x{}", choice_.tile[0], choice_.tile[1]), count_);
  }

 private:
  Needs needs() const override {
    const Pair& tile = choice_.tile;
    const int64_t vector = count_ * strip_length_;
    return {ceil_div(most_channels(), lanes_) * vector, kBlockRows / lanes_ * vector,
            std::max((tile[0] + points_[0]) * tile[1] * strip_length_,
                     kBlockRows * kBlockStrips * count_ * lanes_)};
  }

  InputTile input_tile(const float* x, int64_t image, Pair place) const {
    const Shape& shape = problem_.x.shape;
    std::array<Range, 2> real;
    Pair first{};
    for (const int axis : {0, 1}) {
      const int64_t origin = place[axis] * choice_.tile[axis] - problem_.window.pad_begin[axis];
      real[axis] = {std::clamp<int64_t>(-origin, 0, points_[axis]),
                    std::clamp<int64_t>(shape[2 + axis] - origin, 0, points_[axis])};
      first[axis] = real[axis].size() > 0 ? origin + real[axis].begin : 0;
    }
    return {x + ((image * shape[2] + first[0]) * shape[3] + first[1]) * x_pitch_,
            shape[3] * x_pitch_, x_pitch_, real[0], real[1]};
  }

  void pack_x(const Source& source, float* strips) const override {
    const auto [height, width] = problem_.grid(choice_.tile);
    const auto [first, last] = source.positions;
    const int64_t end = source.channels.end;
    TileBuffer buffer;
    for (int64_t channel = source.channels.begin; channel < end; channel += lanes_) {
      float* row = strips + kPanelHeaderRows * lanes_;
      for (int64_t tile = first; tile < last; ++tile, row += lanes_) {
        const int64_t line = tile / width;
        down_.input_columns(input_tile(source.data, line / height, {line % height, tile % width}),
                            channel, end - channel, points_[1], buffer);
        across_.input_rows(buffer, points_[0], nullptr, 1, row, strip_length_);
      }
      routines_.finish_strips(strips, count_, strip_length_, last - first);
      strips += count_ * strip_length_;
    }
  }

  // Transforms whole strips, so that one call serves all the tiles.
  void pack_dy(const Source& source, float* strips, float* spare) const override {
    const Pair& tile = choice_.tile;
    const int64_t line = tile[1] * strip_length_;
    float* const half = spare + tile[0] * line;
    const int64_t end = source.channels.end;
    for (int64_t channel = source.channels.begin; channel < end; channel += lanes_) {
      dy_.gather(routines_, source.data, source.positions,
                 {channel, std::min(channel + lanes_, end)}, spare, strip_length_);
      down_.filter(coefficients_[0].data(), tile[0], spare, line, half);
      for (int64_t i = 0; i < points_[0]; ++i) {
        across_.filter(coefficients_[1].data(), tile[1], half + i * line, strip_length_,
                       strips + i * points_[1] * strip_length_);
      }
      routines_.finish_strips(strips, count_, strip_length_, source.positions.size());
      strips += count_ * strip_length_;
    }
  }

  void multiply(const OuterBlock& all, int64_t channels, float* products) const override {
    OuterBlock block = all;
    block.strip_step = count_ * strip_length_;
    block.vector_step = count_ * lanes_;
    block.row_step = kBlockStrips * block.vector_step;
    block.adds = block.cold = false;
    for (int64_t column = 0; column < channels; column += kBlockStrips * lanes_) {
      block.columns = std::min(kBlockStrips * lanes_, round_up(channels - column, lanes_));
      for (int64_t point = 0; point < count_; ++point) {
        block.left = all.left + point * strip_length_;
        block.right = all.right + column / lanes_ * block.strip_step + point * strip_length_;
        block.sums = products + point * lanes_;
        routines_.multiply(block);
      }
      for (int64_t row = 0; row < all.rows; ++row) {
        for (int64_t v = 0; v * lanes_ < block.columns; ++v) {
          transform_back(products + row * block.row_step + v * block.vector_step,
                         all.sums + row * all.row_step + column + v * lanes_, run_step(channels),
                         all.adds);
        }
      }
    }
  }

  void transform_back(const float* products, float* sums, int64_t tap_step, bool adds) const {
    static constexpr std::array<float, kMaxLanes> kNoBias{};
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const auto [height, width] = problem_.window.kernel;
    const Target target{sums,       tap_step,       adds ? sums : nullptr,
                        tap_step,   kNoBias.data(), lanes_,
                        -kInfinity, kInfinity};
    TileBuffer buffer;
    down_.output_columns(products, lanes_, points_[1], height, buffer);
    across_.output_rows(buffer, height, width, width, 1, target, 0, {width, 1});
  }

  Pair points_;
  int64_t count_;  // of the points
  const Transforms& down_;
  const Transforms& across_;
  std::array<std::vector<float>, 2> coefficients_;
  int64_t x_pitch_ = row_pitch(problem_.x, 1);
};

}  // namespace

std::unique_ptr<HostKernel> make_weight_gradient(const GradientProblem& problem,
                                                 const GradientChoice& choice, ThreadPool& pool) {
  if (choice.is_winograd()) return std::make_unique<WinogradGradient>(problem, choice, pool);
  return std::make_unique<DirectGradient>(problem, choice, pool);
}

std::unique_ptr<HostKernel> make_weight_gradient(const Task& task, Context& context) {
  const GradientProblem problem(task);
  if (problem.dy.size() == 0) return nullptr;
  if (problem.groups > 1 && problem.channels * problem.filters == 1) {
    return make_depthwise_gradient(task, context);
  }
  const Machine machine = machine_of(context);
  return make_weight_gradient(problem, choose_gradient(problem, machine, context.direct_only),
                              context.pool);
}

}  // namespace lamina::cpu
