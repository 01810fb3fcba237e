#include "backends/cpu/conv/choice.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/balance.h"
#include "backends/cpu/conv/cost.h"
#include "backends/cpu/conv/toom_cook.h"

namespace lamina::cpu {
namespace {

// As kMaxAmplification, for int16, whose error is then still that of a direct sum in bfloat16.
constexpr double kMaxInt16Amplification = 14;
// Between bytes it may be twice that, which is still well below their own rounding.
constexpr double kMaxQuantizedAmplification = 28;

double amplification(const ConvProblem& problem, Pair tile) {
  const auto on = [&](int axis) {
    return toom_cook::amplification(static_cast<int>(tile[axis]),
                                    static_cast<int>(problem.window.kernel[axis]));
  };
  return on(0) * on(1);
}

bool suits(Product product, const ConvProblem& problem, Pair tile) {
  const bool int16 = product == Product::int16 || product == Product::int16_mixed;
  if (tile == Pair{1, 1}) return !problem.quantized;
  const double most = problem.quantized ? kMaxQuantizedAmplification : kMaxInt16Amplification;
  if (is_narrow(product)) return int16 && amplification(problem, tile) <= most;
  // A mixed tile has one scale, which would let a loud group drown the others.
  return !problem.quantized && (product == Product::plain || problem.groups == 1);
}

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
      if (height * width > 1 && amplification(problem, {height, width}) <= kMaxAmplification) {
        tiles.push_back({height, width});
      }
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

std::vector<ConvChoice> candidates(const ConvProblem& problem, Product best_product,
                                   const std::vector<Product>& narrow_products) {
  const bool strided = problem.window.strides != Pair{1, 1};
  const bool phases = strided && splits_into_phases(problem);
  const ConvProblem tiled = phases ? Staging(problem, true).staged() : problem;
  std::vector<Pair> tiles = strided && !phases ? std::vector<Pair>() : winograd_tiles(tiled);
  tiles.insert(tiles.begin(), {1, 1});
  std::vector products{Product::plain};
  if (best_product != Product::plain) products.push_back(best_product);
  products.insert(products.end(), narrow_products.begin(), narrow_products.end());

  std::vector<ConvChoice> choices;
  if (problem.quantized) choices.push_back({.product = Product::int8});
  for (const Product product : products) {
    for (const Pair& tile : tiles) {
      if (suits(product, tiled, tile))
        choices.push_back({tile, phases && tile != Pair{1, 1}, product});
    }
  }
  return choices;
}

ConvChoice choose(const ConvProblem& problem, const Machine& machine, bool direct_only) {
  std::vector<ConvChoice> all = candidates(problem, machine.best_product, machine.narrow_products);
  std::erase_if(all, [&](const ConvChoice& choice) {
    return direct_only && (choice.is_winograd() || is_mixed(choice.product));
  });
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
      best.cycles = cycles;
    }
  }
  return best;
}

}  // namespace lamina::cpu
