#include <cmath>
#include <limits>

#include "backends/reference/compute.h"
#include "backends/reference/scalar.h"
#include "core/math.h"

namespace lamina::reference {
namespace {

// Sets each element of the NCHW tensor `y` to `cell(plane, row, column)`.
template <class Cell>
void fill_planes(Tensor& y, const Cell& cell) {
  const Shape& shape = y.shape();
  float* out = y.mutable_values<float>().data();
  for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
    for (int64_t row = 0; row < shape[2]; ++row) {
      for (int64_t column = 0; column < shape[3]; ++column) {
        *out++ = static_cast<float>(cell(plane, row, column));
      }
    }
  }
}

// What a pool's window covers on one axis.
struct Coverage {
  std::vector<int64_t> cells;
  int64_t divisor;
};

Coverage cover(const Pool& op, int axis, int64_t index, int64_t size) {
  const Window& window = op.window;
  const int64_t start = index * window.strides[axis] - window.pad_begin[axis];
  const int64_t end = start + window.extent(axis);
  std::vector<int64_t> cells;
  for (int64_t cell = std::max<int64_t>(start, 0); cell < std::min(end, size); ++cell) {
    if ((cell - start) % window.dilations[axis] == 0) cells.push_back(cell);
  }
  const int64_t padded = std::max<int64_t>(std::min(end, size + window.pad_end[axis]) - start, 0);
  return {cells, op.count_padding ? ceil_div(padded, window.dilations[axis]) : std::ssize(cells)};
}

std::array<std::vector<Coverage>, 2> cover_all(const Pool& op, const Shape& from, const Shape& to) {
  std::array<std::vector<Coverage>, 2> windows;
  for (const int axis : {0, 1}) {
    for (int64_t index = 0; index < to[2 + axis]; ++index) {
      windows[axis].push_back(cover(op, axis, index, from[2 + axis]));
    }
  }
  return windows;
}

// Adds a window's gradient to the plane `dx`. `x` is null for an average.
void unpool(const float* x, double dy, int64_t width, const Coverage& rows, const Coverage& columns,
            double* dx) {
  std::optional<int64_t> best;
  for (const int64_t row : rows.cells) {
    for (const int64_t column : columns.cells) {
      const int64_t cell = row * width + column;
      if (x == nullptr) {
        dx[cell] += dy / static_cast<double>(rows.divisor * columns.divisor);
      } else if (!best || x[cell] > x[*best]) {
        best = cell;
      }
    }
  }
  if (best) dx[*best] += dy;
}

// Calls `body(step)` for each step from -before to after that leads to a channel of this image.
template <class Body>
void for_each_neighbour(const Shape& shape, int64_t plane, int64_t before, int64_t after,
                        const Body& body) {
  const int64_t channel = plane % shape[1];
  const int64_t last = std::min(after, shape[1] - 1 - channel);
  for (int64_t step = -std::min(before, channel); step <= last; ++step) body(step);
}

// bias + alpha sum(x^2) at one pixel of a plane.
double energy(const Lrn& op, const Tensor& x, int64_t plane, int64_t pixel) {
  const int64_t pixels = x.shape()[2] * x.shape()[3];
  const float* centre = x.values<float>().data() + plane * pixels + pixel;
  double sum = 0;
  for_each_neighbour(x.shape(), plane, (op.size - 1) / 2, op.size / 2, [&](int64_t step) {
    sum += double{centre[step * pixels]} * centre[step * pixels];
  });
  return op.bias + op.alpha * sum;
}

double pool(Pool::Kind kind, const float* plane, int64_t width, const Coverage& rows,
            const Coverage& columns) {
  const bool is_max = kind == Pool::Kind::max;
  if (rows.cells.empty() || columns.cells.empty()) {
    return is_max ? std::numeric_limits<float>::lowest() : 0;
  }
  double result = is_max ? -INFINITY : 0;
  for (const int64_t row : rows.cells) {
    for (const int64_t column : columns.cells) {
      const double value = plane[row * width + column];
      result = combine(is_max ? Binary::Kind::maximum : Binary::Kind::add, result, value);
    }
  }
  return is_max ? result : result / static_cast<double>(rows.divisor * columns.divisor);
}

// A cell with no weight is left out, so that an infinity there cannot make a NaN.
double mix(double low, double high, double fraction) {
  return fraction == 0 ? low : low * (1 - fraction) + high * fraction;
}

}  // namespace

void compute(const Pool& op, const Inputs& in, Tensor& y) {
  const Shape& shape = in[0]->shape();
  const float* x = in[0]->values<float>().data();
  const auto windows = cover_all(op, shape, y.shape());
  fill_planes(y, [&](int64_t plane, int64_t row, int64_t column) {
    const double pooled = pool(op.kind, x + plane * shape[2] * shape[3], shape[3], windows[0][row],
                               windows[1][column]);
    return activate(op.activation, pooled + element_or(in, 1, plane % shape[1], 0));
  });
}

void compute(const PoolGradient& op, const Inputs& in, Tensor& y) {
  const auto windows = cover_all(op.pool, y.shape(), in[1]->shape());
  const float* x = op.pool.kind == Pool::Kind::max ? in[0]->values<float>().data() : nullptr;
  const float* dy = in[1]->values<float>().data();
  std::vector<double> sums(y.size());
  for (int64_t plane = 0; plane < y.size(); plane += op.size[0] * op.size[1]) {
    for (const Coverage& rows : windows[0]) {
      for (const Coverage& columns : windows[1]) {
        unpool(x != nullptr ? x + plane : x, *dy++, op.size[1], rows, columns, &sums[plane]);
      }
    }
  }
  std::copy(sums.begin(), sums.end(), y.mutable_values<float>().begin());
}

void compute(const Lrn& op, const Inputs& in, Tensor& y) {
  const Shape& shape = y.shape();
  const float* x = in[0]->values<float>().data();
  fill_planes(y, [&](int64_t plane, int64_t row, int64_t column) {
    const int64_t pixel = row * shape[3] + column;
    return x[plane * shape[2] * shape[3] + pixel] *
           std::pow(energy(op, *in[0], plane, pixel), -double{op.beta});
  });
}

void compute(const LrnGradient& op, const Inputs& in, Tensor& y) {
  const Lrn& lrn = op.lrn;
  const Shape& shape = y.shape();
  const float* x = in[0]->values<float>().data();
  const float* dy = in[1]->values<float>().data();
  fill_planes(y, [&](int64_t plane, int64_t row, int64_t column) {
    const int64_t pixel = row * shape[3] + column;
    const auto at = [&](int64_t step) { return (plane + step) * shape[2] * shape[3] + pixel; };
    const auto damped = [&](int64_t step, double exponent) {
      return dy[at(step)] * std::pow(energy(lrn, *in[0], plane + step, pixel), exponent);
    };
    double sum = 0;
    for_each_neighbour(shape, plane, lrn.size / 2, (lrn.size - 1) / 2,
                       [&](int64_t step) { sum += x[at(step)] * damped(step, -1.0 - lrn.beta); });
    return damped(0, -lrn.beta) - 2.0 * lrn.alpha * lrn.beta * x[at(0)] * sum;
  });
}

void compute(const Resize& op, const Inputs& in, Tensor& y) {
  const Shape& shape = in[0]->shape();
  const float* x = in[0]->values<float>().data();
  fill_planes(y, [&](int64_t plane, int64_t row, int64_t column) {
    const Resize::Sample down = op.sample(0, row, shape[2]);
    const Resize::Sample across = op.sample(1, column, shape[3]);
    const auto along = [&](int64_t source_row) {
      const float* cells = x + (plane * shape[2] + source_row) * shape[3];
      return mix(cells[across.low], cells[across.high], across.fraction);
    };
    return mix(along(down.low), along(down.high), down.fraction);
  });
}

}  // namespace lamina::reference
