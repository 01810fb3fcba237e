#pragma once

#include "backends/cpu/gradient/choice.h"
#include "backends/cpu/ops/copy_matrix.h"

namespace lamina::cpu {

// What the direct and Winograd weight gradients share. A job takes its positions a slab at a time:
// it packs x for all of its channels, and then passes over that with one block of filters after
// another. A filter's sums have the channels innermost, until `deliver` puts them in order.
class WeightKernel : public HostKernel {
 public:
  void run(const Buffers& buffers) const final;

 protected:
  // What to pack, of x or of dy.
  struct Source {
    const float* data;
    Range positions;
    Range channels;
  };

  // `x` and `dy` have one position for each row of a strip.
  WeightKernel(const GradientProblem& problem, const GradientChoice& choice, Patches x, Patches dy,
               ThreadPool& pool);

  // Both write strips of `strip_length_` floats, and finish them.
  virtual void pack_x(const Source& source, float* strips) const = 0;
  virtual void pack_dy(const Source& source, float* strips, float* spare) const = 0;
  // `all` is one block of filters, by all of the job's `channels`.
  virtual void multiply(const OuterBlock& all, int64_t channels, float* spare) const = 0;

  // How many floats these need.
  struct Needs {
    int64_t x;
    int64_t dy;
    int64_t spare;
  };
  virtual Needs needs() const = 0;

  KernelInfo describe(const std::string& algorithm, int64_t multiplies_a_position) const;

  // From one run of taps to the next, in a filter's sums.
  int64_t run_step(int64_t channels) const { return round_up(x_.run_taps() * channels, lanes_); }
  int64_t most_channels() const;

  GradientProblem problem_;
  GradientChoice choice_;
  Patches x_;
  Patches dy_;
  const OuterProduct& routines_;
  int64_t lanes_ = vector_lanes();
  int64_t slabs_;  // of each part
  int64_t strip_length_;

 private:
  struct Job {
    Range positions;
    Range filters;  // numbered through the groups, as are the channels
    Range channels;
    float* sums;  // if they outlast a slab
  };

  Job job(const Buffers& buffers, int64_t index) const;
  int64_t jobs_in_part() const {
    return problem_.groups * choice_.filter_parts * choice_.channel_parts;
  }
  int64_t sums_pitch() const { return x_.runs() * run_step(most_channels()); }
  int64_t job_sums() const;  // in floats
  int64_t worker_floats() const;
  bool sums_in_place() const { return problem_.window.taps() == 1 && choice_.position_parts == 1; }

  void run_slab(const Buffers& buffers, const Job& job, int64_t slab, float* scratch) const;
  void join_parts(const Buffers& buffers) const;
  float* weights_of(const Buffers& buffers, const Job& job, int64_t filter) const;
  void deliver(const float* sums, int64_t filters, int64_t channels, float* weights) const;

  ThreadPool& pool_;
  CopyMatrix copy_ = matrix_copier(DType::f32);
};

}  // namespace lamina::cpu
