#include "graph/ops/spatial.h"

#include <cmath>

#include "core/error.h"
#include "core/limits.h"

namespace lamina {

TensorType Pool::infer(const Operands& in) const {
  window.check();
  const Shape& x = in.floats(0, "input", 4);
  in.check_optional(1, "bias", {x[1]});
  Window reach = window;
  for (const int axis : {0, 1}) reach.pad_end[axis] += overhang[axis];
  reach.check();
  return {DType::f32, {x[0], x[1], reach.output_size(0, x[2]), reach.output_size(1, x[3])}};
}

int64_t Pool::flops(const Operands& in, const TensorType& out) const {
  const Shape& x = in[0].shape;
  return element_count(
      {out.size(), std::min(window.kernel[0], x[2]), std::min(window.kernel[1], x[3])});
}

TensorType Lrn::infer(const Operands& in) const {
  constexpr int64_t kMaxSize = 1 << 15;
  if (size < 1 || size > kMaxSize) fail("the size is {}, expected 1 to {}", size, kMaxSize);
  return {DType::f32, in.floats(0, "input", 4)};
}

int64_t Lrn::flops(const Operands&, const TensorType& out) const { return out.size() * (size + 4); }

Resize::Sample Resize::sample(int axis, int64_t index, int64_t input_size) const {
  // A position that is whole or half in exact arithmetic must round as such.
  constexpr double kSlack = 1e-7;
  const double position = std::clamp(static_cast<double>(index) * scale[axis] + offset[axis], 0.0,
                                     static_cast<double>(input_size - 1));
  const auto nearest = [](double cell) {
    return Sample{static_cast<int64_t>(cell), static_cast<int64_t>(cell), 0};
  };
  switch (mode) {
    case Mode::floor: return nearest(std::floor(position + kSlack));
    case Mode::ceil: return nearest(std::ceil(position - kSlack));
    case Mode::round_half_down: return nearest(std::ceil(position - 0.5 - kSlack));
    case Mode::round_half_up: return nearest(std::floor(position + 0.5 + kSlack));
    case Mode::linear: break;
  }
  const auto low = static_cast<int64_t>(position);
  return {low, std::min(low + 1, input_size - 1),
          static_cast<float>(position - static_cast<double>(low))};
}

TensorType Resize::infer(const Operands& in) const {
  const Shape& x = in.floats(0, "input", 4);
  for (const int axis : {0, 1}) {
    if (size[axis] < 1 || x[2 + axis] < 1 || !std::isfinite(scale[axis] + offset[axis])) {
      fail("cannot resize {} to {}x{}", to_string(x), size[0], size[1]);
    }
    if (size[axis] > kMaxFeatureSide) {
      fail("a side is resized to {} cells, expected at most {}", size[axis], kMaxFeatureSide);
    }
  }
  return {DType::f32, {x[0], x[1], size[0], size[1]}};
}

int64_t Resize::flops(const Operands&, const TensorType& out) const {
  return mode == Mode::linear ? 6 * out.size() : 0;
}

}  // namespace lamina
