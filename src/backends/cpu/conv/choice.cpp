// The cost model. Times are in cycles of a core that does two vector multiply-adds a cycle.

#include "backends/cpu/conv/choice.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/gemm.h"
#include "backends/cpu/conv/staging.h"
#include "backends/cpu/conv/toom_cook.h"

namespace lamina::cpu {
namespace {

// The most by which Winograd's algorithm may multiply the rounding error of a direct sum.
constexpr double kMaxAmplification = 48;

// An algorithm's work, before it is split into jobs.
struct Work {
  double rows;    // pixels or tiles
  double points;  // matrices
  double depth;
  double strips;
  double groups;
  double prepare;  // cycles to make one row's operands; each column part repeats it
  double finish;   // cycles for one strip of one row, after its sums
  double scratch;  // bytes for one row
  bool mixed;
};

double as_real(int64_t value) { return static_cast<double>(value); }

// Cycles for a vector to pass one axis of a transform.
double transform_cycles(int64_t points) { return points == 1 ? 1 : 0.55 + 0.13 * as_real(points); }

int64_t count_tiles(const ConvProblem& problem, int axis, int64_t tile) {
  const int64_t step = problem.window.dilations[axis];
  const int64_t size = problem.output_size[axis];
  return size / (tile * step) * step + std::min(step, size % (tile * step));
}

Work describe_work(const ConvProblem& problem, const ConvChoice& choice, const Machine& machine) {
  const bool mixed = choice.product != Product::plain;
  const double groups = as_real(problem.groups);
  const double strips = as_real(Epilogue::count_strips(problem, problem.groups));
  const auto vectors = [&](int64_t floats) { return as_real(ceil_div(floats, machine.lanes)); };
  if (!choice.is_winograd()) {
    const int64_t depth = problem.filter_size();
    const int64_t chunk = Gemm::chunk_depth(depth);
    const double chunks = as_real(ceil_div(depth, chunk));
    const double gather =
        problem.is_pointwise() ? 0 : 1.5 * vectors(depth) + 2 * as_real(problem.window.kernel[0]);
    const double balance = mixed ? 2.5 * vectors(depth) + 12 * chunks : 0;
    return {as_real(problem.pixels()),
            1,
            as_real(depth),
            strips,
            groups,
            groups * (gather + balance),
            2.5 * chunks,
            4 * (2 * as_real(chunk) + (chunks > 1 ? strips * as_real(machine.lanes) : 0)),
            mixed};
  }
  const Pair points{choice.tile[0] + problem.window.kernel[0] - 1,
                    choice.tile[1] + problem.window.kernel[1] - 1};
  const double count = as_real(points[0] * points[1]);
  const double passes = transform_cycles(points[0]) + transform_cycles(points[1]);
  const double channels = vectors(problem.channels);
  return {as_real(problem.batch * count_tiles(problem, 0, choice.tile[0]) *
                  count_tiles(problem, 1, choice.tile[1])),
          count,
          as_real(problem.group_channels()),
          strips,
          groups,
          channels * (count * (passes + (mixed ? 1.5 : 0)) + 25) + (mixed ? 2.5 * count : 0),
          count * (1.2 + 0.8 * passes) + 25,
          4 * count * std::max(channels, strips) * as_real(machine.lanes),
          mixed};
}

double job_cycles(const Work& work, double rows, double parts, double blocks_per_thread,
                  const Machine& machine) {
  // Bytes that one core gets in a cycle. Cores with add pipes are also those with quicker memory.
  const double memory_rate = machine.best_product == Product::plain ? 7 : 10;
  const double l3_rate = 2 * memory_rate;
  const double l2 = as_real(machine.l2_bytes);
  const double strips = std::ceil(work.strips / parts);
  const double vector_bytes = 4 * as_real(machine.lanes);

  // Tiles of few rows, or of one strip, wait for loads and for their own sums.
  const double per_term = work.mixed && work.strips > work.groups ? 0.36
                          : work.strips > work.groups             ? 0.5
                                                                  : 0.56;
  const double effective_rows = std::max(rows + 0.7, 4.0);
  const double compute = work.points * strips * (effective_rows * work.depth * per_term + 25);
  const double weights = work.points * strips * (work.depth + kPanelHeaderRows) * vector_bytes;
  const auto overlapped = [&](double rate) {
    return std::max(compute, weights / rate) + 0.3 * std::min(compute, weights / rate);
  };
  const double footprint = rows * work.scratch;
  const double again = weights + footprint < 0.7 * l2
                           ? compute
                           : overlapped(weights < 8 * l2 ? l3_rate : memory_rate);
  const double product =
      (overlapped(memory_rate) + (blocks_per_thread - 1) * again) / blocks_per_thread;
  const double spilled = std::clamp(footprint / l2 - 0.4, 0.0, 1.0) * 3 * footprint / l3_rate;
  const double prepare = work.prepare / (work.points == 1 ? std::min(parts, work.groups) : 1);
  return product + spilled + rows * (prepare + strips * work.finish) + 300;
}

// Finds the best grid of jobs.
void split(const Work& work, const Machine& machine, ConvChoice& choice) {
  constexpr double kWakeCycles = 2500;
  const double threads = machine.threads;
  choice.cycles = INFINITY;
  for (int parts = 1; parts <= machine.threads && parts <= std::max(1.0, work.strips / 2);
       ++parts) {
    if (machine.threads % parts != 0) continue;
    const double across = threads / parts;
    const double fewest = std::ceil(work.rows / kMaxBlockRows / across);
    for (double turns = fewest;; turns = std::ceil(turns * 1.2)) {
      const double blocks = std::min(work.rows, turns * across);
      const double rows = std::ceil(work.rows / blocks);
      const double cycles = turns * job_cycles(work, rows, parts, turns, machine) + kWakeCycles;
      if (cycles < choice.cycles) {
        choice.cycles = cycles;
        choice.row_blocks = static_cast<int64_t>(blocks);
        choice.column_parts = parts;
      }
      if (rows <= 8) break;
    }
  }
  if (work.rows > kMaxBlockRows) return;
  if (const double alone = job_cycles(work, work.rows, 1, 1, machine); alone < choice.cycles) {
    choice.cycles = alone;
    choice.row_blocks = choice.column_parts = 1;
  }
}

// The Winograd tiles that fit the window and are accurate enough.
std::vector<Pair> winograd_tiles(const ConvProblem& problem) {
  const Window& window = problem.window;
  if (window.strides != Pair{1, 1} || window.taps() == 1) return {};
  const auto largest = [&](int axis) {
    const int64_t taps = window.kernel[axis];
    return std::min(taps == 1 ? 1 : toom_cook::kMaxPoints + 1 - taps, problem.output_size[axis]);
  };
  const auto amplification = [&](int axis, int64_t tile) {
    return toom_cook::amplification(static_cast<int>(tile), static_cast<int>(window.kernel[axis]));
  };
  // A tile is worth trying only if it covers the axis in fewer steps than the next smaller one.
  const auto useful = [&](int axis, int64_t tile) {
    return tile == 1 || count_tiles(problem, axis, tile) < count_tiles(problem, axis, tile - 1);
  };
  std::vector<Pair> tiles;
  for (int64_t height = 1; height <= largest(0); ++height) {
    for (int64_t width = 1; width <= largest(1); ++width) {
      if (height * width > 1 && useful(0, height) && useful(1, width) &&
          amplification(0, height) * amplification(1, width) <= kMaxAmplification) {
        tiles.push_back({height, width});
      }
    }
  }
  return tiles;
}

void add_choices(const ConvProblem& original, bool phases, const Machine& machine, bool direct_only,
                 std::vector<ConvChoice>& choices) {
  const bool staged = needs_staging(original, {.phases = phases});
  const ConvProblem problem = staged ? staged_problem(original, phases) : original;
  const double staged_floats = as_real(problem.batch * problem.input_size[0]) *
                               as_real(problem.input_size[1] * problem.input_pitch);
  const double staging =
      staged ? staged_floats * (original.is_planar() ? 0.8 : 0.4) / machine.threads : 0;
  std::vector<Pair> tiles = direct_only ? std::vector<Pair>() : winograd_tiles(problem);
  if (!phases) tiles.push_back({1, 1});
  for (const Pair& tile : tiles) {
    for (const bool mixed : {false, true}) {
      ConvChoice choice{tile, phases, mixed ? machine.best_product : Product::plain};
      // A tile has one scale, which would let a loud group drown the others.
      const bool shares_scale = choice.is_winograd() && problem.groups > 1;
      if (mixed && (direct_only || shares_scale || choice.product == Product::plain)) continue;
      split(describe_work(problem, choice, machine), machine, choice);
      choice.cycles += staging;
      choices.push_back(choice);
    }
  }
}

}  // namespace

std::vector<ConvChoice> rank_choices(const ConvProblem& problem, const Machine& machine,
                                     bool direct_only) {
  const Window& window = problem.window;
  std::vector<ConvChoice> choices;
  add_choices(problem, false, machine, direct_only, choices);
  if (window.strides != Pair{1, 1} && window.dilations == Pair{1, 1} && problem.groups == 1 &&
      window.strides[0] <= window.kernel[0] && window.strides[1] <= window.kernel[1]) {
    add_choices(problem, true, machine, direct_only, choices);
  }
  std::stable_sort(choices.begin(), choices.end(),
                   [](const ConvChoice& a, const ConvChoice& b) { return a.cycles < b.cycles; });
  return choices;
}

}  // namespace lamina::cpu
