#include "backends/cpu/conv/cost.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/packed_weights.h"

namespace lamina::cpu {
namespace {

constexpr double kFloatBytes = sizeof(float);
constexpr double kL3OverMemory = 2;  // in bandwidth
constexpr double kCrossingRate = 5;  // bytes a cycle from a core that may be on another die
constexpr double kL3InL2s = 8;       // how much of a shared L3 a layer can count on
constexpr double kCallCycles = 25;   // of a tile function or a transform
constexpr double kJobCycles = 300;

double real(int64_t value) { return static_cast<double>(value); }

// Two things that run side by side hide each other, but less well the more alike they are.
double overlapped(double a, double b) {
  return std::pow(a * a * std::sqrt(a) + b * b * std::sqrt(b), 0.4);
}

// The mean depth of a Winograd tile's matrices, of which phases shorten the last row and column.
double mean_depth(const Staging& staging, Pair points) {
  const auto depth = [&](bool last_row, bool last_column) {
    return real(staging.channels_reaching(last_row, last_column).size() *
                (last_row ? 1 : points[0] - 1) * (last_column ? 1 : points[1] - 1));
  };
  return (depth(false, false) + depth(false, true) + depth(true, false) + depth(true, true)) /
         real(points[0] * points[1]);
}

}  // namespace

CostModel::CostModel(const ConvProblem& problem, const std::optional<Staging>& staging,
                     const ConvChoice& choice, const Machine& machine)
    : machine_(machine),
      product_(choice.product),
      exact_(problem.quantized && product_ == Product::int8),
      mixed_(is_mixed(product_)),
      strips_(Epilogue::count_strips(problem, machine.lanes)),
      // A lone strip waits for its loads.
      term_cycles_(strips_ == problem.groups ? 0.56
                   : mixed_                  ? 0.35
                                             : 0.5),
      // The cores that have add pipes also get more from memory.
      memory_rate_(machine.best_product == Product::plain ? 7
                   : machine.threads == 1                 ? 10.5
                                                          : 9.5) {
  const Window& window = problem.window;
  const double pixels = real(choice.tile[0] * choice.tile[1]);
  const int64_t fresh_cells = std::min(window.taps(), window.strides[0] * window.strides[1]);
  input_bytes_ = pixels * real(problem.channels * fresh_cells * problem.input_bytes());
  output_bytes_ = pixels * real(problem.filters() * problem.input_bytes());
  const ConvProblem& seen = staging ? staging->staged() : problem;
  choice.is_winograd() ? describe_winograd(seen, staging, choice.tile) : describe_direct(seen);
  if (staging) {
    const double floats =
        pixels * real(seen.input_pitch * seen.window.strides[0] * seen.window.strides[1]);
    prepare_cycles_ += floats * (problem.is_planar() ? 0.6 : 0.35);
    cached_bytes_ += 1.5 * input_bytes_;
  }
  if (problem.packs_each_run) {
    const double vector_cycles = product_ == Product::plain ? 8 : 36;
    packing_cycles_ = matrices_ * depth_ * real(strips_) * vector_cycles / machine.threads;
  }
  if (is_narrow(product_)) {
    const double entries = real(entries_in_word(product_));
    depth_ = std::ceil(depth_ / entries);
    term_cycles_ *= entries / tile_set(product_, 1).rate;
  }
}

// To make one row of a narrow product.
double CostModel::rounding_cycles(int64_t floats) const {
  if (exact_) return 0;
  if (product_ == Product::bf16) return 1.2 * vectors(floats) + 2;
  return (mixed_ ? 3.5 : 2.7) * vectors(floats) + (mixed_ ? 10 : 7);
}

double CostModel::vectors(int64_t floats) const { return real(ceil_div(floats, machine_.lanes)); }

void CostModel::describe_direct(const ConvProblem& problem) {
  const int64_t depth = problem.filter_size();
  const int64_t slab = exact_ ? depth : PackedWeights::slab_depth(depth, machine_.lanes, product_);
  const double slabs = real(ceil_div(depth, slab));
  const double gather = problem.is_pointwise() ? 0
                                               : 1.5 * vectors(exact_ ? depth / 4 : depth) +
                                                     2 * real(problem.window.kernel[0]);
  const double balance = is_narrow(product_) ? slabs * rounding_cycles(slab)
                         : mixed_            ? 3.5 * vectors(depth) + 12 * slabs
                                             : 0;
  rows_ = problem.pixels();
  depth_ = real(depth);
  prepare_shares_ = real(problem.groups);
  prepare_cycles_ = prepare_shares_ * (gather + balance);
  finish_cycles_ = (mixed_ ? 5 : 3) * slabs;
  // The lookahead holds the next block beside this one. Long rows pass through a piece at a time,
  // except outputs that every slab adds to.
  cached_bytes_ = kFloatBytes * real(slab / entries_in_word(product_)) +
                  2 * std::min(input_bytes_, 4096.0) +
                  (slabs > 1 ? output_bytes_ : 2 * std::min(output_bytes_, 1024.0));
}

void CostModel::describe_winograd(const ConvProblem& problem, const std::optional<Staging>& staging,
                                  Pair tile) {
  const Pair points{tile[0] + problem.window.kernel[0] - 1, tile[1] + problem.window.kernel[1] - 1};
  const double transform = 1.8 + 0.2 * real(points[0] + points[1]);  // of one vector, on both axes
  const double channels = vectors(problem.channels);
  rows_ = problem.batch * problem.count_tiles(0, tile[0]) * problem.count_tiles(1, tile[1]);
  matrices_ = real(points[0] * points[1]);
  depth_ = staging ? mean_depth(*staging, points) : real(problem.group_channels());
  const double balance = is_narrow(product_)
                             ? real(problem.groups) * rounding_cycles(problem.group_channels())
                         : mixed_ ? 3.5 * channels + 3
                                  : 0;
  prepare_cycles_ = matrices_ * (channels * transform + balance) + channels * kCallCycles;
  finish_cycles_ = matrices_ * (transform + (mixed_ ? 4 : 2)) + kCallCycles;
  cached_bytes_ =
      kFloatBytes * real(machine_.lanes) * matrices_ * std::max(channels, real(strips_));
}

// A thread's first job takes its weights from memory, and later ones from wherever they fit.
double CostModel::product_cycles(double rows, double strips, double turns) const {
  const double l2 = real(machine_.l2_bytes);
  const double effective_rows = std::max(rows + 0.7, 4.0);  // short tiles wait for their own sums
  const double compute =
      matrices_ * strips * (effective_rows * depth_ * term_cycles_ + kCallCycles);
  const double bytes =
      matrices_ * strips * (depth_ + kPanelHeaderRows) * kFloatBytes * real(machine_.lanes);
  const double first = overlapped(compute, bytes / memory_rate_);
  if (bytes >= kL3InL2s * l2) return turns * first;
  const bool in_l2 = bytes + rows * cached_bytes_ < 0.7 * l2;
  return first + (turns - 1) *
                     (in_l2 ? compute : overlapped(compute, bytes / memory_rate_ / kL3OverMemory));
}

// The waits for activations.
double CostModel::memory_cycles(double rows, double parts, double turns) const {
  const double l2 = real(machine_.l2_bytes);
  const double l3_rate = kL3OverMemory * memory_rate_;
  const double held = rows * cached_bytes_;
  const double spilled = std::clamp(held / l2 - 0.4, 0.0, 1.0) * held / l3_rate +
                         std::max(held - kL3InL2s / 2 * l2, 0.0) / memory_rate_;
  // A thread's first block has no earlier one to fetch it.
  const bool input_in_l3 = real(rows_) * input_bytes_ <= kL3InL2s * l2;
  const double cold = rows * input_bytes_ / (input_in_l3 ? 2 * l3_rate : memory_rate_);
  // With columns split, much of what a thread reads was written by another, and the next layer pays
  // likewise for what this one writes.
  const double crossing =
      (1 - 1 / parts) * rows * (input_bytes_ + output_bytes_ / parts) / kCrossingRate;
  return cold + turns * (spilled + crossing);
}

double CostModel::cycles(int64_t row_blocks, int64_t column_parts) const {
  const int64_t jobs = row_blocks * column_parts;
  const double turns = real(ceil_div(jobs, machine_.threads));
  const double rows = real(ceil_div(rows_, row_blocks));
  const double strips = real(ceil_div(strips_, column_parts));
  const double parts = real(column_parts);
  const double row_cycles =
      prepare_cycles_ / std::min(parts, prepare_shares_) + strips * finish_cycles_;
  return packing_cycles_ + product_cycles(rows, strips, turns) + memory_cycles(rows, parts, turns) +
         turns * (rows * row_cycles + kJobCycles) +
         (jobs > 1 && machine_.threads > 1 ? kWakeCycles : 0);
}

double CostModel::least_cycles() const {
  const double strip_cycles = matrices_ * depth_ * term_cycles_ + finish_cycles_;
  return packing_cycles_ +
         real(rows_) * (prepare_cycles_ + real(strips_) * strip_cycles) / machine_.threads;
}

}  // namespace lamina::cpu
