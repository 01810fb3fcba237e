#include "backends/cpu/conv/choice.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/balance.h"
#include "backends/cpu/conv/cost.h"
#include "backends/cpu/conv/toom_cook.h"

namespace lamina::cpu {
namespace {

// The most by which Winograd's algorithm may multiply the rounding error of a direct sum.
constexpr double kMaxAmplification = 48;

// The tiles that fit a window of stride 1 and are accurate enough.
std::vector<Pair> winograd_tiles(const ConvProblem& problem) {
  const Pair& taps = problem.window.kernel;
  const auto sizes = [&](int axis) {
    std::vector<int> useful;
    const int64_t most = taps[axis] == 1 ? 1 : toom_cook::kMaxPoints + 1 - taps[axis];
    for (int tile = 1; tile <= most; ++tile) {
      // A larger tile is worth its cost only if it covers the axis in fewer steps.
      if (tile == 1 || problem.count_tiles(axis, tile) < problem.count_tiles(axis, tile - 1)) {
        useful.push_back(tile);
      }
    }
    return useful;
  };
  std::vector<Pair> tiles;
  const std::vector<int> widths = sizes(1);
  for (const int height : sizes(0)) {
    for (const int width : widths) {
      const double amplification = toom_cook::amplification(height, static_cast<int>(taps[0])) *
                                   toom_cook::amplification(width, static_cast<int>(taps[1]));
      if (height * width > 1 && amplification <= kMaxAmplification)
        tiles.push_back({height, width});
    }
  }
  return tiles;
}

bool splits_into_phases(const ConvProblem& problem) {
  const Window& window = problem.window;
  return window.dilations == Pair{1, 1} && problem.groups == 1 &&
         window.strides[0] <= window.kernel[0] && window.strides[1] <= window.kernel[1];
}

// Gives the choice its best grid of jobs, and returns the cycles that it then takes.
double split(const CostModel& model, int threads, ConvChoice& choice) {
  constexpr int64_t kFewestRows = 8;
  double best = INFINITY;
  const auto consider = [&](int64_t blocks, int64_t parts) {
    if (const double cycles = model.cycles(blocks, parts); cycles < best) {
      best = cycles;
      choice.row_blocks = blocks;
      choice.column_parts = parts;
    }
  };
  const int64_t rows = model.rows();
  if (rows <= kMaxBlockRows) consider(1, 1);
  const int64_t most_parts = std::clamp<int64_t>(model.strips() / 2, 1, threads);
  for (int64_t parts = 1; parts <= most_parts; ++parts) {
    const int64_t across = threads / parts;
    if (parts < most_parts && threads / (parts + 1) == across) continue;
    for (int64_t turns = ceil_div(rows, kMaxBlockRows * across);; turns += 1 + turns / 5) {
      consider(std::min(rows, turns * across), parts);
      if (rows <= kFewestRows * turns * across) break;
    }
  }
  return best;
}

}  // namespace

std::vector<ConvChoice> candidates(const ConvProblem& problem, Product best_product) {
  std::vector<ConvChoice> choices(1);
  const bool phases = problem.window.strides != Pair{1, 1};
  if (!phases || splits_into_phases(problem)) {
    for (const Pair& tile : winograd_tiles(phases ? Staging(problem, true).staged() : problem)) {
      choices.push_back({tile, phases});
    }
  }
  if (best_product == Product::plain) return choices;
  // A Winograd tile has one scale, which would let a loud group drown the others.
  const size_t balanced = problem.groups > 1 ? 1 : choices.size();
  for (size_t index = 0; index < balanced; ++index) {
    choices.push_back({choices[index].tile, choices[index].phases, best_product});
  }
  return choices;
}

ConvChoice choose(const ConvProblem& problem, const Machine& machine, bool direct_only) {
  const std::vector<ConvChoice> all =
      direct_only ? std::vector<ConvChoice>(1) : candidates(problem, machine.best_product);
  std::array<std::optional<Staging>, 2> stagings;  // without and with phases
  std::vector<std::pair<CostModel, ConvChoice>> ranked;
  for (const ConvChoice& choice : all) {
    std::optional<Staging>& staging = stagings[choice.phases ? 1 : 0];
    if (!staging && Staging::is_needed(problem, choice.phases))
      staging.emplace(problem, choice.phases);
    ranked.emplace_back(CostModel(problem, staging, choice, machine), choice);
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) {
    return a.first.least_cycles() < b.first.least_cycles();
  });
  ConvChoice best;
  double best_cycles = INFINITY;
  for (auto& [model, choice] : ranked) {
    if (model.least_cycles() >= best_cycles) break;
    if (const double cycles = split(model, machine.threads, choice); cycles < best_cycles) {
      best_cycles = cycles;
      best = choice;
    }
  }
  return best;
}

}  // namespace lamina::cpu
