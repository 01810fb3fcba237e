#include <cmath>
#include <utility>

#include "backends/reference/compute.h"
#include "backends/reference/elements.h"
#include "backends/reference/scalar.h"
#include "backends/reference/strided.h"

namespace lamina::reference {
namespace {

// The result of reducing no elements.
double neutral(Reduce::Kind kind, DType dtype) {
  switch (kind) {
    case Reduce::Kind::sum: return 0;
    case Reduce::Kind::mean: return NAN;
    case Reduce::Kind::max: return dtype == DType::boolean ? 0 : -INFINITY;
    case Reduce::Kind::min: return INFINITY;
    case Reduce::Kind::product: break;
  }
  return 1;
}

template <class Wide>
Wide fold(Reduce::Kind kind, const std::vector<Wide>& values) {
  const auto fold_with = [&](Binary::Kind step) {
    Wide result = values.front();
    for (size_t i = 1; i < values.size(); ++i) result = combine(step, result, values[i]);
    return result;
  };
  switch (kind) {
    case Reduce::Kind::sum: return fold_with(Binary::Kind::add);
    case Reduce::Kind::max: return fold_with(Binary::Kind::maximum);
    case Reduce::Kind::min: return fold_with(Binary::Kind::minimum);
    case Reduce::Kind::product: return fold_with(Binary::Kind::multiply);
    case Reduce::Kind::mean: break;
  }
  std::conditional_t<std::is_integral_v<Wide>, __int128, double> sum = 0;
  for (const Wide value : values) sum += value;
  return static_cast<Wide>(sum / static_cast<Wide>(values.size()));
}

// Lets `transform` rewrite each line of `x` along `axis`, and stores the lines in `y`.
template <class Transform>
void map_lines(const Tensor& x, int axis, Tensor& y, const Transform& transform) {
  const Strides strides = dense_view(x.type()).strides;
  const ElementReader in(x);
  const ElementWriter out(y);
  Shape starts = x.shape();
  std::vector<double> line(std::exchange(starts[axis], 1));
  for_each_element<1>(starts, {strides}, [&](int64_t, const auto& at) {
    for (size_t i = 0; i < line.size(); ++i) line[i] = in.get<double>(at[0] + i * strides[axis]);
    transform(line);
    for (size_t i = 0; i < line.size(); ++i) out.set(at[0] + i * strides[axis], line[i]);
  });
}

}  // namespace

void compute(const Reduce& op, const Inputs& in, Tensor& y) {
  const Strides strides = dense_view(in[0]->type()).strides;
  Shape reduced(strides.size(), 1);
  for (const int axis : op.axes) reduced[axis] = in[0]->shape()[axis];
  const ElementReader reader(*in[0]);
  const ElementWriter writer(y);
  with_wide_type(y.dtype(), [&]<class Wide>(Wide) {
    std::vector<Wide> values(element_count(reduced));
    for_each_element<1>(y.shape(), {strides}, [&](int64_t index, const auto& start) {
      for_each_element<1>(reduced, {strides}, [&](int64_t i, const auto& at) {
        values[i] = reader.get<Wide>(start[0] + at[0]);
      });
      values.empty() ? writer.set(index, neutral(op.kind, y.dtype()))
                     : writer.set(index, fold(op.kind, values));
    });
  });
}

void compute(const Softmax& op, const Inputs& in, Tensor& y) {
  map_lines(*in[0], op.axis, y, [&](std::vector<double>& line) {
    const double peak = fold(Reduce::Kind::max, line);
    // The sum less the peak's own 1, beside which small terms would be lost.
    auto rest = static_cast<double>(std::count(line.begin(), line.end(), peak) - 1);
    for (const double x : line) rest += x - peak == 0 ? 0 : std::exp(x - peak);
    for (double& x : line) {
      x = op.logarithm ? x - peak - std::log1p(rest) : std::exp(x - peak) / (1 + rest);
    }
  });
}

void compute(const LayerNorm& op, const Inputs& in, Tensor& y) {
  map_lines(*in[0], op.axis, y, [&](std::vector<double>& line) {
    const double mean = fold(Reduce::Kind::mean, line);
    double squares = 0;
    for (const double x : line) squares += (x - mean) * (x - mean);
    const double deviation = std::sqrt(squares / static_cast<double>(line.size()) + op.epsilon);
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      line[i] = (line[i] - mean) / deviation * element_or(in, 1, i, 1) + element_or(in, 2, i, 0);
    }
  });
}

}  // namespace lamina::reference
