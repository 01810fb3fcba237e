#include <cstring>

#include "backends/reference/compute.h"
#include "backends/reference/elements.h"
#include "backends/reference/scalar.h"
#include "backends/reference/strided.h"

namespace lamina::reference {
namespace {

int64_t in_bytes(int64_t elements, const Tensor& tensor) {
  return elements * static_cast<int64_t>(size_of(tensor.dtype()));
}

// The cell of an axis of `size` cells that padding shows at `cell`, or -1 for the constant.
int64_t padded_source(Pad::Mode mode, int64_t cell, int64_t size) {
  if (cell >= 0 && cell < size) return cell;
  switch (mode) {
    case Pad::Mode::constant: return -1;
    case Pad::Mode::edge: return cell < 0 ? 0 : size - 1;
    case Pad::Mode::wrap: return (cell % size + size) % size;
    case Pad::Mode::reflect: break;
  }
  const int64_t period = std::max<int64_t>(2 * size - 2, 1);
  const int64_t phase = std::abs(cell) % period;
  return std::min(phase, period - phase);
}

// The element of `x` that element `index` of the padded tensor shows, or -1 for the constant.
int64_t padded_source(const Pad& op, const View& x, const Shape& padded, int64_t index) {
  int64_t offset = 0;
  for (int axis = x.rank() - 1; axis >= 0; index /= padded[axis--]) {
    const int64_t cell =
        padded_source(op.mode, index % padded[axis] - op.before[axis], x.shape[axis]);
    if (cell < 0) return -1;
    offset += cell * x.strides[axis];
  }
  return offset;
}

}  // namespace

void compute(const Copy&, const Inputs& in, Tensor& y) {
  in[0]->read_bytes(0, {y.mutable_data(), y.byte_size()});
}

void compute(const Reshape&, const Inputs& in, Tensor& y) { compute(Copy{}, in, y); }

void compute(const Transpose& op, const Inputs& in, Tensor& y) {
  const Strides strides = dense_view(y.type()).strides;
  View target = dense_view(in[0]->type());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    target.strides[op.order[axis]] = strides[axis];
  }
  scatter(*in[0], target, y.mutable_data());
}

void compute(const Slice& op, const Inputs& in, Tensor& y) {
  View source{y.type(), dense_view(in[0]->type()).strides};
  const int64_t first = op.start * source.strides[op.axis];
  if (op.count > 1) source.strides[op.axis] *= op.step;
  y = gather(source, in[0]->data() + in_bytes(first, y));
}

void compute(const Broadcast&, const Inputs& in, Tensor& y) {
  y = gather({y.type(), stretch(*in[0], y.shape())}, in[0]->data());
}

void compute(const Concat& op, const Inputs& in, Tensor& y) {
  const Strides strides = dense_view(y.type()).strides;
  std::byte* next = y.mutable_data();
  for (const std::optional<Tensor>& part : in) {
    scatter(*part, {part->type(), strides}, next);
    next += in_bytes(part->shape()[op.axis] * strides[op.axis], y);
  }
}

void compute(const Pad& op, const Inputs& in, Tensor& y) {
  const View x = dense_view(in[0]->type());
  Tensor constant = Tensor::uninitialized({y.dtype(), {}});
  ElementWriter(constant).set(0, double{op.value});
  for (int64_t index = 0; index < y.size(); ++index) {
    const int64_t source = padded_source(op, x, y.shape(), index);
    std::memcpy(y.mutable_data() + in_bytes(index, y),
                source < 0 ? constant.data() : in[0]->data() + in_bytes(source, y),
                constant.byte_size());
  }
}

void compute(const ScatterAdd& op, const Inputs& in, Tensor& y) {
  const int64_t run = dense_view(y.type()).strides[op.axis];
  const float* dy = in[0]->values<float>().data();
  std::vector<double> sums(y.size());
  for (int64_t block = 0; block < y.size(); block += op.size * run) {
    for (const int64_t index : in[1]->values<int64_t>()) {
      double* cell = &sums[block + indexed_cell(index, op.size) * run];
      for (int64_t offset = 0; offset < run; ++offset) cell[offset] += *dy++;
    }
  }
  std::copy(sums.begin(), sums.end(), y.mutable_values<float>().begin());
}

void compute(const Gather& op, const Inputs& in, Tensor& y) {
  const int64_t size = in[0]->shape()[op.axis];
  const int64_t run = in_bytes(dense_view(in[0]->type()).strides[op.axis], y);
  const std::byte* block = in[0]->data();
  for (std::byte* next = y.mutable_data(); next < y.data() + y.byte_size(); block += size * run) {
    for (const int64_t index : in[1]->values<int64_t>()) {
      next = std::copy_n(block + indexed_cell(index, size) * run, run, next);
    }
  }
}

}  // namespace lamina::reference
