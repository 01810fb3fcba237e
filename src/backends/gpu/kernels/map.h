#pragma once

#include "backends/gpu/kernels/source.h"

namespace lamina::gpu {

// Writes a kernel in which each thread computes V neighbouring elements of the output, `y`.
class MapWriter : public SourceWriter {
 public:
  // `most_lanes` of 1 is for ops whose neighbouring outputs do not read neighbouring inputs.
  MapWriter(const View& output, int lane_axis, bool aligned, int64_t most_lanes = kVectorBytes,
            std::optional<DType> raw = std::nullopt);

  void add_input(std::string_view name, const View& view) { add_input(name, view, lane_axis_); }
  void add_input(std::string_view name, const View& view, int lane_axis) {
    add_argument(name, view, lane_axis, aligned_);
  }

  // `body` sets v[0] to v[V - 1], of which the first is the element at i0, i1 and so on.
  // Threads walk the axes in `order`, fastest first.
  Source map(std::string_view body, const std::vector<int>& order);
  Source map(std::string_view body) { return map(body, memory_order(output_)); }

 private:
  View output_;
  int lane_axis_;
  bool aligned_;
  int64_t lanes_;
};

// The axis along which the view's elements are closest.
int fastest_axis(const View& view);

// Adds an NCHW input as x, with its sizes C, H and W.
void add_picture(MapWriter& writer, const View& x);

// EACH_TAP's body has the tap (kh, kw), whether it is `inside`, and the nearest pixel (h, w).
// Reading that pixel in any case leaves no branch between the loads.
void add_window(MapWriter& writer, const Window& window);

// Defines BEFORE, AFTER, ALPHA, BETA, BIAS, and SCALE(s) for s to the power of -BETA.
void add_lrn(MapWriter& writer, const Lrn& op);

Source generate(const Unary& op, const Task& task, bool aligned);
Source generate(const Binary& op, const Task& task, bool aligned);
Source generate(const Affine& op, const Task& task, bool aligned);
Source generate(const Select& op, const Task& task, bool aligned);
Source generate(const Cast& op, const Task& task, bool aligned);
Source generate(const Copy& op, const Task& task, bool aligned);
Source generate(const Pad& op, const Task& task, bool aligned);
Source generate(const Gather& op, const Task& task, bool aligned);

Source generate(const Conv& op, const Task& task, bool aligned);
Source generate(const MatMul& op, const Task& task, bool aligned);
Source generate(const Pool& op, const Task& task, bool aligned);
Source generate(const Lrn& op, const Task& task, bool aligned);
Source generate(const Resize& op, const Task& task, bool aligned);

Source generate(const ActivationGradient& op, const Task& task, bool aligned);
Source generate(const Dropout& op, const Task& task, bool aligned);
Source generate(const ScatterAdd& op, const Task& task, bool aligned);
Source generate(const LrnGradient& op, const Task& task, bool aligned);
Source generate(const Normalize& op, const Task& task, bool aligned);
Source generate(const NormalizeGradient& op, const Task& task, bool aligned);

// These may take two kernels, with scratch between them.
Routine assemble(const Reduce& op, const Task& task, bool aligned, Device& device);
Routine assemble(const Moments& op, const Task& task, bool aligned, Device& device);
Routine assemble(const NormalizeSums& op, const Task& task, bool aligned, Device& device);
Routine assemble(const PoolGradient& op, const Task& task, bool aligned, Device& device);

Source generate(const Reduce& op, const Task& task, bool aligned);
Source generate(const Softmax& op, const Task& task, bool aligned);
Source generate(const LayerNorm& op, const Task& task, bool aligned);

}  // namespace lamina::gpu
