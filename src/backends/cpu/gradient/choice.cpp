#include "backends/cpu/gradient/choice.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/conv/toom_cook.h"

namespace lamina::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

double real(int64_t value) { return static_cast<double>(value); }

// Estimates the cycles of one algorithm and product, on any grid of jobs.
class Estimate {
 public:
  Estimate(const GradientProblem& problem, const Machine& machine, const GradientChoice& choice)
      : problem_(problem),
        machine_(machine),
        winograd_(choice.is_winograd()),
        mixed_(choice.product != Product::plain),
        points_(winograd_ ? problem.points(choice.tile) : Pair{1, 1}),
        matrices_(points_[0] * points_[1]),
        positions_(problem.dy.shape[0] * problem.grid(choice.tile)[0] *
                   problem.grid(choice.tile)[1]) {}

  // A block's operands, and Winograd's products, should stay in the second-level cache.
  int64_t slab() const {
    constexpr int64_t kMost = 240;
    constexpr int64_t kLeast = 24;
    const int64_t columns = kBlockStrips * machine_.lanes;
    const int64_t floats = machine_.l2_bytes * 3 / 4 / kFloatBytes / matrices_;
    return std::clamp((floats - kBlockRows * columns) / (kBlockRows + columns), kLeast, kMost);
  }

  double cycles(const GradientChoice& choice) const {
    constexpr double kMostPackedBytes = 4 << 20;
    const int64_t filters =
        round_up(ceil_div(problem_.filters, choice.filter_parts), kBlockRows / 2);
    const int64_t channels = ceil_div(problem_.channels, choice.channel_parts);
    const int64_t positions = ceil_div(positions_, choice.position_parts);
    const int64_t slabs = ceil_div(positions, slab());
    const double depth = real(round_up(ceil_div(positions, slabs), kStripPeriod));
    const double strips = strips_of(channels) * real(matrices_);
    const double packed_bytes = strips * depth * real(machine_.lanes * kFloatBytes);
    if (packed_bytes > kMostPackedBytes && channels > kBlockStrips * machine_.lanes)
      return INFINITY;

    const double spilling = packed_bytes > 0.6 * real(machine_.l2_bytes) ? 1.1 : 1;
    const double product =
        real(filters) * strips * (depth * (mixed_ ? 0.35 : 0.5) * spilling + (mixed_ ? 3.5 : 2.5));
    const double transform = winograd_ ? 1.8 + 0.2 * real(points_[0] + points_[1]) : 0;
    const double packing = (strips + vectors(filters) * real(matrices_)) *
                           (depth * (3 + transform) + (mixed_ ? 2.5 * depth + 15 : 0));
    const double finishing =
        winograd_ ? real(filters) * (strips * 0.8 * transform + 40 * vectors(channels)) : 0;
    const double joining =
        choice.position_parts == 1
            ? 0
            : 2500 + 12 * real(filters * problem_.window.taps()) * vectors(channels);
    const int64_t jobs =
        problem_.groups * choice.position_parts * choice.filter_parts * choice.channel_parts;
    return real(ceil_div(jobs, machine_.threads)) *
           (real(slabs) * (product + packing + finishing) + joining);
  }

  int64_t positions() const { return positions_; }

 private:
  double vectors(int64_t floats) const { return real(ceil_div(floats, machine_.lanes)); }
  double strips_of(int64_t channels) const {
    if (winograd_) return vectors(channels);
    return real(problem_.patches.runs()) * vectors(problem_.patches.run_taps() * channels);
  }

  const GradientProblem& problem_;
  const Machine& machine_;
  bool winograd_;
  bool mixed_;
  Pair points_;
  int64_t matrices_;
  int64_t positions_;
};

// Calls `consider` with each grid that is worth a look.
template <class Consider>
void for_each_grid(const GradientProblem& problem, const Machine& machine, int64_t positions,
                   GradientChoice choice, const Consider& consider) {
  const int64_t threads = machine.threads / std::gcd<int64_t>(machine.threads, problem.groups);
  const int64_t blocks = ceil_div(problem.channels, kBlockStrips * machine.lanes);
  for (int64_t parts = 1; parts <= std::min(threads, positions); ++parts) {
    for (int64_t rows = 1; rows * parts <= threads && threads % parts == 0; ++rows) {
      if (threads % (rows * parts) != 0) continue;
      choice.position_parts = parts;
      choice.filter_parts = std::min(rows, ceil_div(problem.filters, kBlockRows));
      for (int64_t columns = threads / (rows * parts);; columns *= 2) {
        choice.channel_parts = std::min(columns, blocks);
        consider(choice);
        if (columns >= blocks) break;
      }
    }
  }
}

}  // namespace

GradientProblem::GradientProblem(const Task& task)
    : x(task.input(0)->view),
      dy(task.input(1)->view),
      window(std::get<WeightGradient>(task.op).window),
      groups(std::get<WeightGradient>(task.op).groups),
      channels(x.shape[1] / groups),
      filters(dy.shape[1] / groups),
      patches(x, window, grid({1, 1})) {
  if (groups == 1) patches.merge_taps();
}

// The weights are the outputs of Winograd's algorithm, and a tile of dy is its filter.
std::vector<Pair> gradient_tiles(const GradientProblem& problem) {
  const Window& window = problem.window;
  std::vector<Pair> tiles{{1, 1}};
  if (window.strides != Pair{1, 1} || window.dilations != Pair{1, 1} || window.taps() == 1)
    return tiles;
  const auto sizes = [&](int axis) {
    std::vector<int> useful;
    if (window.kernel[axis] == 1) useful.push_back(1);
    const int64_t size = problem.dy.shape[2 + axis];
    for (int tile = 2;
         window.kernel[axis] > 1 && tile + window.kernel[axis] - 1 <= toom_cook::kMaxPoints;
         ++tile) {
      if (ceil_div(size, tile) < ceil_div(size, tile - 1)) useful.push_back(tile);
    }
    return useful;
  };
  const auto amplification = [&](int axis, int tile) {
    return toom_cook::amplification(static_cast<int>(window.kernel[axis]), tile);
  };
  for (const int height : sizes(0)) {
    for (const int width : sizes(1)) {
      if (amplification(0, height) * amplification(1, width) <= kMaxAmplification) {
        tiles.push_back({height, width});
      }
    }
  }
  return tiles;
}

GradientChoice choose_gradient(const GradientProblem& problem, const Machine& machine,
                               bool direct_only) {
  GradientChoice best;
  double least = INFINITY;
  for (const Pair& tile : gradient_tiles(problem)) {
    for (const Product product : {Product::plain, machine.best_product}) {
      GradientChoice choice{tile, product};
      if (direct_only && (choice.is_winograd() || product != Product::plain)) continue;
      const Estimate estimate(problem, machine, choice);
      choice.slab = estimate.slab();
      for_each_grid(problem, machine, estimate.positions(), choice,
                    [&](const GradientChoice& grid) {
                      if (const double cycles = estimate.cycles(grid); cycles < least) {
                        least = cycles;
                        best = grid;
                      }
                    });
    }
  }
  return best;
}

}  // namespace lamina::cpu
