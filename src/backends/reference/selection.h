#pragma once

#include "core/view.h"
#include "graph/ops/detection.h"

// Choosing the best elements and boxes. The work is all comparisons, so a wider type would change
// nothing: the reference and the CPU back end share these loops, which allocate nothing.
namespace lamina::reference {

// The elements of a view.
template <class T>
struct Array {
  T* first;
  const View& view;

  int64_t size(int axis) const { return view.shape[axis]; }

  template <class... Cells>
  T& operator()(Cells... cells) const {
    const int64_t* stride = view.strides.data();
    int64_t offset = 0;
    ((offset += cells * *stride++), ...);
    return first[offset];
  }
};

using Floats = Array<const float>;

struct Ranked {
  float score;
  int64_t index;
};

// Leaves the best of `size` floats that lie `stride` apart in `best`, which has op.count entries.
void rank_line(const TopK& op, const float* line, int64_t stride, int64_t size,
               std::span<Ranked> best);

// The room that `select` needs for scores of this shape.
size_t selection_bytes(const NonMaxSuppression& op, const Shape& scores);
size_t selection_bytes(const DetectionOutput& op, const Shape& scores);

// Both fill all rows, and give the count of real ones. `scratch` is aligned for int64.
int64_t select(const NonMaxSuppression& op, const Floats& boxes, const Floats& scores,
               const Array<int64_t>& rows, std::byte* scratch);
int64_t select(const DetectionOutput& op, const Floats& offsets, const Floats& scores,
               const Floats& priors, const Array<float>& rows, std::byte* scratch);

}  // namespace lamina::reference
