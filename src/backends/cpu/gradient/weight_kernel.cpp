#include "backends/cpu/gradient/weight_kernel.h"

#include "backends/cpu/conv/gemm.h"

namespace lamina::cpu {
namespace {

// One of `pieces` pieces of a group's `size` items, cut between whole units.
Range piece_of(int64_t group, int64_t size, int64_t unit, int64_t index, int64_t pieces) {
  const Range units = Range{0, ceil_div(size, unit)}.piece(index, pieces);
  return {group * size + units.begin * unit, group * size + std::min(size, units.end * unit)};
}

int64_t largest_piece(int64_t size, int64_t unit, int64_t pieces) {
  return std::min(size, ceil_div(ceil_div(size, unit), pieces) * unit);
}

}  // namespace

WeightKernel::WeightKernel(const GradientProblem& problem, const GradientChoice& choice, Patches x,
                           Patches dy, ThreadPool& pool)
    : problem_(problem),
      choice_(choice),
      x_(x),
      dy_(dy),
      routines_(outer_product(choice.product)),
      pool_(pool) {
  const int64_t positions = ceil_div(dy_.positions(), choice.position_parts);
  slabs_ = ceil_div(positions, choice.slab);
  const int64_t depth = round_up(ceil_div(positions, slabs_), kStripPeriod);
  strip_length_ = padded_pitch((kPanelHeaderRows + depth) * lanes_);
}

int64_t WeightKernel::most_channels() const {
  return largest_piece(problem_.channels, kBlockStrips * lanes_, choice_.channel_parts);
}

int64_t WeightKernel::job_sums() const {
  if (sums_in_place() || slabs_ * choice_.position_parts == 1) return 0;
  return round_up(largest_piece(problem_.filters, kBlockRows, choice_.filter_parts) * sums_pitch(),
                  kMaxLanes);
}

int64_t WeightKernel::worker_floats() const {
  const Needs floats = needs();
  return round_up(floats.x + floats.dy + floats.spare + kBlockRows * sums_pitch(), kMaxLanes);
}

KernelInfo WeightKernel::describe(const std::string& algorithm,
                                  int64_t multiplies_a_position) const {
  const bool mixed = choice_.product != Product::plain;
  const int64_t nominal = problem_.patches.positions() * problem_.window.taps();
  const int64_t floats =
      pool_.threads() * worker_floats() + choice_.position_parts * jobs_in_part() * job_sums();
  return {.name = "weights " + algorithm + (mixed ? " mixed" : ""),
          .scratch_bytes = floats * sizeof(float),
          .gain = static_cast<double>(nominal) /
                  static_cast<double>(dy_.positions() * multiplies_a_position) * (mixed ? 1.5 : 1),
          .per_thread_scratch = true};
}

// The jobs' sums lie at the end of the scratch.
WeightKernel::Job WeightKernel::job(const Buffers& buffers, int64_t index) const {
  const int64_t columns = choice_.channel_parts;
  const int64_t group = index % jobs_in_part() / (choice_.filter_parts * columns);
  const int64_t later = choice_.position_parts * jobs_in_part() - index;
  auto* end =
      reinterpret_cast<float*>(buffers.scratch + buffers.scratch_bytes / kCacheLine * kCacheLine);
  return {Range{0, dy_.positions()}.piece(index / jobs_in_part(), choice_.position_parts),
          piece_of(group, problem_.filters, kBlockRows, index / columns % choice_.filter_parts,
                   choice_.filter_parts),
          piece_of(group, problem_.channels, kBlockStrips * lanes_, index % columns, columns),
          end - later * job_sums()};
}

void WeightKernel::run(const Buffers& buffers) const {
  auto* scratch = reinterpret_cast<float*>(buffers.scratch);
  const int64_t share = (job(buffers, 0).sums - scratch) / pool_.threads() / kMaxLanes * kMaxLanes;
  pool_.run(choice_.position_parts * jobs_in_part(), [&](int64_t index, int worker) {
    const Job own = job(buffers, index);
    for (int64_t slab = 0; slab < slabs_; ++slab)
      run_slab(buffers, own, slab, scratch + worker * share);
  });
  if (choice_.position_parts > 1) join_parts(buffers);
}

void WeightKernel::run_slab(const Buffers& buffers, const Job& job, int64_t slab,
                            float* scratch) const {
  const Needs floats = needs();
  float* const dy_strips = scratch + floats.x;
  float* const spare = dy_strips + floats.dy;
  const Range positions = job.positions.piece(slab, slabs_);
  const bool is_last = slab + 1 == slabs_;
  const bool finishes = is_last && choice_.position_parts == 1;
  const int64_t taps = problem_.window.taps();
  Lookahead lookahead;
  if (!is_last) {
    x_.look_ahead(buffers.input(0), job.positions.piece(slab + 1, slabs_), job.channels, lookahead);
    dy_.look_ahead(buffers.input(1), job.positions.piece(slab + 1, slabs_), job.filters, lookahead);
  }
  pack_x({buffers.input(0), positions, job.channels}, scratch);
  for (int64_t filter = job.filters.begin; filter < job.filters.end; filter += kBlockRows) {
    const int64_t rows = std::min(kBlockRows, job.filters.end - filter);
    if (finishes) {
      // Sums that are in place are written all along, so those of the next block are fetched.
      const int64_t next = filter + (sums_in_place() ? rows : 0);
      lookahead = {};
      lookahead.add(weights_of(buffers, job, next), problem_.channels * taps,
                    std::min(kBlockRows, job.filters.end - next), job.channels.size() * taps,
                    sizeof(float));
    }
    pack_dy({buffers.input(1), positions, {filter, filter + rows}}, dy_strips, spare);
    float* const weights = weights_of(buffers, job, filter);
    float* const sums = sums_in_place()  ? weights
                        : job_sums() > 0 ? job.sums + (filter - job.filters.begin) * sums_pitch()
                                         : spare + floats.spare;
    multiply({.left = dy_strips,
              .right = scratch,
              .strip_step = strip_length_,
              .depth = round_up(positions.size(), kStripPeriod),
              .rows = rows,
              .columns =
                  sums_in_place() ? job.channels.size() : x_.runs() * run_step(job.channels.size()),
              .sums = sums,
              .row_step = sums_in_place() ? problem_.channels : sums_pitch(),
              .vector_step = lanes_,
              .adds = slab > 0,
              .cold = sums_in_place() || job_sums() > 0,
              .lookahead = &lookahead},
             job.channels.size(), spare);
    if (finishes && !sums_in_place()) deliver(sums, rows, job.channels.size(), weights);
  }
}

void WeightKernel::join_parts(const Buffers& buffers) const {
  const int64_t parts = choice_.position_parts;
  pool_.run(parts * jobs_in_part(), [&](int64_t index, int) {
    const Job first = job(buffers, index / parts);
    const Range filters = first.filters.piece(index % parts, parts);
    const int64_t channels = first.channels.size();
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      float* sums = first.sums + (filter - first.filters.begin) * sums_pitch();
      for (int64_t part = 1; part < parts; ++part) {
        routines_.add(sums + part * jobs_in_part() * job_sums(), sums,
                      x_.runs() * run_step(channels));
      }
      deliver(sums, 1, channels, weights_of(buffers, first, filter));
    }
  });
}

float* WeightKernel::weights_of(const Buffers& buffers, const Job& job, int64_t filter) const {
  const int64_t channel = job.channels.begin % problem_.channels;
  return buffers.output() + (filter * problem_.channels + channel) * problem_.window.taps();
}

void WeightKernel::deliver(const float* sums, int64_t filters, int64_t channels,
                           float* weights) const {
  const int64_t taps = problem_.window.taps();
  const int64_t run_taps = x_.run_taps();
  const int64_t pitch = sums_pitch();
  if (taps == 1) return copy_(sums, {pitch, 1}, weights, {problem_.channels, 1}, filters, channels);
  for (; filters > 0; --filters, sums += pitch, weights += problem_.channels * taps) {
    if (run_taps == 1) {
      copy_(sums, {1, run_step(channels)}, weights, {taps, 1}, channels, taps);
      continue;
    }
    for (int64_t run = 0; run < x_.runs(); ++run) {
      copy_(sums + run * run_step(channels), {1, channels}, weights + run * run_taps, {taps, 1},
            channels, run_taps);
    }
  }
}

}  // namespace lamina::cpu
