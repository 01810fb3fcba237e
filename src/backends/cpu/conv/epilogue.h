#pragma once

#include "backends/cpu/context.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/conv/problem.h"
#include "backends/cpu/conv/target.h"

namespace lamina::cpu {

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

  // What the sums of a quantised convolution are to be multiplied by, from this filter on. They are
  // read with the bias. Null for any other convolution.
  const float* scales(int64_t filter) const { return scales_.empty() ? nullptr : &scales_[filter]; }

  const std::vector<Strip>& strips() const { return strips_; }

  // A long sum comes in several slabs. Each adds to the last one's output, and the last clamps.
  Target target(const Buffers& buffers, int64_t index, bool first = true, bool last = true) const {
    const Strip& strip = strips_[index];
    float* out = bytes_after(buffers.output(strip.part), strip.channel * form_.out_bytes());
    const int64_t pitch = parts_[strip.part].pitch;
    const float* residual = residual_pitch_ > 0 ? bytes_after(buffers.input(kResidual),
                                                              strip.channel * form_.addend_bytes())
                                                : nullptr;
    return {out,
            pitch,
            first ? residual : out,
            first ? residual_pitch_ : pitch,
            first ? &bias_[strip.filter] : &bias_[zeros_],
            strip.count,
            last ? strip.low : -kInfinity,
            last ? strip.high : kInfinity,
            &form_};
  }

  // Applies the activations that are more than a clamp, to `count` pixels `step` apart.
  void activate(const Buffers& buffers, Range strips, int64_t pixel, int64_t count,
                int64_t step = 1) const;
  bool only_clamps() const { return only_clamps_; }

  // Adds the memory that these strips of these pixels will touch.
  void look_ahead(const Buffers& buffers, Range strips, Range pixels, Lookahead& lookahead) const;

 private:
  void load_scales(const QuantizedForm& quantized);
  // The channels of a part that lie in these strips.
  Range channels_of(int64_t part, Range strips) const;

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  std::vector<ConvProblem::Part> parts_;
  std::vector<Strip> strips_;
  int64_t residual_pitch_;
  int64_t zeros_;  // where the bias ends and a vector of zeros begins
  std::vector<float> bias_;
  std::vector<float> scales_;
  Requantization form_;
  bool only_clamps_ = true;
  void (*activate_)(const Activation&, const float*, int64_t, float*, int64_t, int64_t, int64_t);
};

// Floats in a vector of the instruction set in use.
int64_t vector_lanes();

}  // namespace lamina::cpu
