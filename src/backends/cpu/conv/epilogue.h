#pragma once

#include "backends/cpu/context.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/conv/problem.h"

namespace lamina::cpu {

// Where one vector of output channels goes, and what happens to it on the way:
// out = clamp(sum scale + bias + addend, low, high).
struct Target {
  float* out;
  int64_t pitch;
  const float* addend;  // may be null
  int64_t addend_pitch;
  const float* bias;
  int64_t count;  // lanes that are real channels
  float low;
  float high;

  // Moves on by some channels of the same output.
  void advance(int64_t channels) {
    out += channels;
    bias += channels;
    if (addend != nullptr) addend += channels;
  }
};

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // The index-th of `pieces` nearly equal pieces.
  Range piece(int64_t index, int64_t pieces) const {
    return {begin + size() * index / pieces, begin + size() * (index + 1) / pieces};
  }
};

// The output side of a convolution, cut into strips one vector wide. No strip crosses from one
// group or output to the next.
class Epilogue {
 public:
  struct Strip {
    int64_t part;
    int64_t channel;  // within the part
    int64_t filter;
    int64_t count;
    float low;
    float high;
  };

  Epilogue(const ConvProblem& problem, int64_t groups);

  // How many strips there would be.
  static int64_t count_strips(const ConvProblem& problem, int64_t lanes);

  void load_bias(const ConvProblem& problem);

  const std::vector<Strip>& strips() const { return strips_; }

  // A long sum comes in several slabs. Each adds to the last one's output, and the last clamps.
  Target target(const Buffers& buffers, int64_t index, bool first = true, bool last = true) const {
    const Strip& strip = strips_[index];
    float* out = buffers.output(strip.part) + strip.channel;
    const int64_t pitch = parts_[strip.part].pitch;
    const float* residual =
        residual_pitch_ > 0 ? buffers.input(kResidual) + strip.channel : nullptr;
    return {out,
            pitch,
            first ? residual : out,
            first ? residual_pitch_ : pitch,
            first ? &bias_[strip.filter] : &bias_[zeros_],
            strip.count,
            last ? strip.low : -kInfinity,
            last ? strip.high : kInfinity};
  }

  // Applies the activations that are more than a clamp, to `count` pixels `step` apart.
  void activate(const Buffers& buffers, Range strips, int64_t pixel, int64_t count,
                int64_t step = 1) const;
  bool only_clamps() const { return only_clamps_; }

  // Adds the memory that these strips of these pixels will touch.
  void look_ahead(const Buffers& buffers, Range strips, Range pixels, Lookahead& lookahead) const;

 private:
  // The channels of a part that lie in these strips.
  Range channels_of(int64_t part, Range strips) const;

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  std::vector<ConvProblem::Part> parts_;
  std::vector<Strip> strips_;
  int64_t residual_pitch_;
  int64_t zeros_;  // where the bias ends and a vector of zeros begins
  std::vector<float> bias_;
  bool only_clamps_ = true;
  void (*activate_)(const Activation&, const float*, int64_t, float*, int64_t, int64_t, int64_t);
};

inline constexpr int64_t kMaxLanes = 16;

// Floats in a vector of the instruction set in use.
int64_t vector_lanes();

}  // namespace lamina::cpu
