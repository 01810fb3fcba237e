#include <cmath>

#include "backends/reference/compute.h"
#include "backends/reference/scalar.h"
#include "backends/reference/selection.h"
#include "backends/reference/strided.h"

namespace lamina::reference {
namespace {

// Runs `select` on the inputs that kInputs numbers, into rows of T.
template <class T, size_t... kInputs, class Selector>
int64_t select_rows(const Selector& op, const Inputs& in, Tensor& y) {
  const std::array views{dense_view(in[kInputs]->type())...};
  const View rows = dense_view(y.type());
  std::vector<std::byte> scratch(selection_bytes(op, in[1]->shape()));
  return select(op, Floats{in[kInputs]->template values<float>().data(), views[kInputs]}...,
                Array<T>{y.mutable_values<T>().data(), rows}, scratch.data());
}

// Sets each element of `y` to bin(plane, edges, row, column). The edges are left, top, right and
// bottom.
template <class Bin>
void fill_bins(const Inputs& in, Tensor& y, const Bin& bin) {
  const Shape& x = in[0]->shape();
  const Shape& shape = y.shape();
  float* out = y.mutable_values<float>().data();
  for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
    const float* region = &in[1]->values<float>()[plane / shape[1] * 5];
    const int64_t source = region_image(region[0], x[0]) * x[1] + plane % shape[1];
    for (int64_t cell = 0; cell < shape[2] * shape[3]; ++cell) {
      *out++ = static_cast<float>(bin(&in[0]->values<float>()[source * x[2] * x[3]], region + 1,
                                      cell / shape[3], cell % shape[3]));
    }
  }
}

}  // namespace

void compute(const TopK& op, const Inputs& in, Tensor& y) {
  const std::array strides{dense_view(in[0]->type()).strides, dense_view(y.type()).strides};
  const std::span<int64_t> out = y.mutable_values<int64_t>();
  Shape lines = y.shape();
  lines[op.axis] = 1;
  std::vector<Ranked> best(op.count);
  for_each_element(lines, strides, [&](int64_t, const auto& at) {
    rank_line(op, &in[0]->values<float>()[at[0]], strides[0][op.axis], in[0]->shape()[op.axis],
              best);
    for (int64_t i = 0; i < op.count; ++i) out[at[1] + i * strides[1][op.axis]] = best[i].index;
  });
}

int64_t compute_rows(const NonMaxSuppression& op, const Inputs& in, Tensor& y) {
  return select_rows<int64_t, 0, 1>(op, in, y);
}

int64_t compute_rows(const DetectionOutput& op, const Inputs& in, Tensor& y) {
  return select_rows<float, 0, 1, 2>(op, in, y);
}

void compute(const RoiPool& op, const Inputs& in, Tensor& y) {
  const Shape& x = in[0]->shape();
  fill_bins(in, y, [&](const float* plane, const float* edges, int64_t down, int64_t across) {
    const auto [top, bottom] = op.cells(0, down, edges[1], edges[3], x[2]);
    const auto [left, right] = op.cells(1, across, edges[0], edges[2], x[3]);
    double peak = top < bottom && left < right ? -INFINITY : 0;
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) {
        peak = combine(Binary::Kind::maximum, peak, double{plane[row * x[3] + column]});
      }
    }
    return peak;
  });
}

void compute(const RoiAlign& op, const Inputs& in, Tensor& y) {
  const Shape& x = in[0]->shape();
  fill_bins(in, y, [&](const float* plane, const float* edges, int64_t down, int64_t across) {
    const RoiAlign::Grid rows = op.grid(0, down, edges[1], edges[3]);
    const RoiAlign::Grid columns = op.grid(1, across, edges[0], edges[2]);
    double sum = 0;
    for (int64_t i = 0; i < rows.count; ++i) {
      const auto row = rows.point(i, x[2]);
      for (int64_t j = 0; row && j < columns.count; ++j) {
        const auto column = columns.point(j, x[3]);
        if (!column) continue;
        const auto along = [&](int64_t source_row) {
          const float* cells = plane + source_row * x[3];
          return std::lerp(double{cells[column->low]}, cells[column->high], column->fraction);
        };
        sum += std::lerp(along(row->low), along(row->high), row->fraction);
      }
    }
    return sum / static_cast<double>(std::max<int64_t>(rows.count * columns.count, 1));
  });
}

}  // namespace lamina::reference
