#include <cmath>

#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

enum class Grid : uint8_t { half_pixel, symmetric, pytorch, corners, asymmetric, shifted };

// One axis of the result. With a given scale, `size` is rounded down from input * scale.
struct Extent {
  int64_t size;
  double scale;
};

using Extents = std::vector<Extent>;

// Gives nothing for an absent or empty input.
std::vector<double> optional_reals(Layer& layer, size_t index, std::string_view role) {
  const ValueId value = layer.optional_input(index);
  return value == kAbsent ? std::vector<double>{} : layer.reals(value, role);
}

int64_t checked_size(int axis, double size) {
  constexpr double kMaxSize = 0x1p40;
  if (std::isnan(size) || size < 1 || size > kMaxSize)
    fail("axis {} would have {} cells", axis, size);
  return static_cast<int64_t>(size);
}

Extents extents(const Shape& input, const std::vector<int>& axes, const std::vector<double>& scales,
                const std::vector<double>& sizes) {
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty())) {
    fail("it has {} scales and {} sizes, expected {} of one kind", scales.size(), sizes.size(),
         axes.size());
  }
  Extents result;
  for (const int64_t size : input) result.push_back({size, 1});
  for (size_t index = 0; index < axes.size(); ++index) {
    const auto before = static_cast<double>(input[axes[index]]);
    // The product is rounded to float32, like the scale, so that 10 x 0.7 is 7.
    const double after = sizes.empty() ? static_cast<float>(before * scales[index]) : sizes[index];
    result[axes[index]] = {checked_size(axes[index], after),
                           sizes.empty() ? scales[index] : after / before};
  }
  return result;
}

// Output cell i reads position i * first + second.
std::pair<double, double> positions(Grid grid, int64_t input_size, Extent extent) {
  const auto before = static_cast<double>(input_size);
  const auto after = static_cast<double>(extent.size);
  const double step = 1 / extent.scale;
  const double centred = (step - 1) / 2;
  switch (grid) {
    case Grid::half_pixel: return {step, centred};
    case Grid::symmetric: return {step, centred + (before - after * step) / 2};
    case Grid::pytorch: return {step, extent.size > 1 ? centred : 0};
    case Grid::asymmetric: return {step, 0};
    case Grid::shifted: return {step, step / 2};
    case Grid::corners: break;
  }
  // The standard's text and its own tests put the far corner in different places.
  if (std::abs(before * extent.scale - after) > 1e-3) {
    fail("align_corners is ambiguous where a scale gives {:g} cells: export with sizes instead",
         before * extent.scale);
  }
  return {extent.size > 1 ? (before - 1) / (after - 1) : 0, 0};
}

struct Method {
  Resize::Mode mode;  // linear for a cubic too
  Grid grid;
  std::optional<double> cubic;  // its coefficient
  bool antialias = false;
  bool exclude_outside = false;

  // How much wider than usual the filter is.
  double spread(Extent extent) const { return antialias ? std::max(1 / extent.scale, 1.0) : 1; }

  double weight(double distance) const {
    const double d = std::abs(distance);
    if (!cubic) return std::max(1 - d, 0.0);
    const double a = *cubic;
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
  }
};

// For each tap, and then each cell of the result: the cell that it reads, and its weight.
struct Taps {
  int64_t count;
  Integers cells;
  std::vector<float> weights;
};

Taps make_taps(const Method& method, int64_t input_size, Extent extent) {
  constexpr double kMaxEntries = 0x1p24;
  const bool is_nearest = method.mode != Resize::Mode::linear;
  const double spread = method.spread(extent);
  const double radius = is_nearest ? 0.5 : (method.cubic ? 2 : 1) * spread;
  if (input_size < 1 || 2 * radius * static_cast<double>(extent.size) > kMaxEntries) {
    fail("cannot resize an axis of {} cells to {}", input_size, extent.size);
  }
  const auto count = static_cast<int64_t>(std::ceil(2 * radius));
  Taps taps{count, Integers(count * extent.size), std::vector<float>(count * extent.size)};
  const auto [step, offset] = positions(method.grid, input_size, extent);
  for (int64_t index = 0; index < extent.size; ++index) {
    if (is_nearest) {
      taps.cells[index] =
          Resize{method.mode, {}, {step}, {offset}}.sample(0, index, input_size).low;
      continue;
    }
    const double centre = static_cast<double>(index) * step + offset;
    auto cell = static_cast<int64_t>(std::floor(centre - radius)) + 1;
    float total = 0;
    for (int64_t at = index; at < count * extent.size; at += extent.size, ++cell) {
      taps.cells[at] = std::clamp<int64_t>(cell, 0, input_size - 1);
      if (method.exclude_outside && taps.cells[at] != cell) continue;
      total += taps.weights[at] =
          static_cast<float>(method.weight((static_cast<double>(cell) - centre) / spread));
    }
    for (int64_t at = index; at < count * extent.size; at += extent.size) taps.weights[at] /= total;
  }
  return taps;
}

// Any filter on any axis: gathers each cell's taps and adds them up.
ValueId filter_axis(Layer& layer, ValueId x, int axis, const Method& method, Extent extent) {
  Shape shape = layer.shape(x);
  const Taps taps = make_taps(method, shape[axis], extent);
  shape[axis] = extent.size;
  const ValueId cells = layer.constant(Tensor::of({taps.count, extent.size}, taps.cells));
  ValueId y = layer.add(Gather{axis}, {x, cells});
  if (method.mode == Resize::Mode::linear) {
    Shape lined_up{taps.count, extent.size};
    lined_up.resize(layer.rank(y) - axis, 1);
    y = layer.binary(Binary::Kind::multiply, y, layer.constant(Tensor::of(lined_up, taps.weights)));
    y = layer.add(Reduce{Reduce::Kind::sum, {axis}}, {y});
  }
  return layer.reshape(y, shape);
}

ValueId resample_floats(Layer& layer, ValueId x, const Extents& target, const Method& method) {
  const Shape input = layer.shape(x);
  const auto is_plain = [&](int axis) { return method.spread(target[axis]) == 1; };
  if (input.size() == 4 && target[0].scale == 1 && target[1].scale == 1 && !method.cubic &&
      is_plain(2) && is_plain(3)) {
    Resize resize{method.mode, {target[2].size, target[3].size}};
    for (const int axis : {0, 1}) {
      std::tie(resize.scale[axis], resize.offset[axis]) =
          positions(method.grid, input[2 + axis], target[2 + axis]);
    }
    return layer.add(resize, {x});
  }
  for (int axis = layer.rank(x) - 1; axis >= 0; --axis) {
    if (target[axis].scale != 1) x = filter_axis(layer, x, axis, method, target[axis]);
  }
  return x;
}

// Quantisers leave a Resize to work on the stored bytes.
Values resample(Layer& layer, const Extents& target, const Method& method) {
  const ValueId x = layer.input(0);
  const DType dtype = layer.dtype(x);
  if (dtype != DType::u8 && dtype != DType::i8) return {resample_floats(layer, x, target, method)};
  const ValueId y = resample_floats(layer, layer.add(Dequantize{}, {x}), target, method);
  return {layer.add(Quantize{{}, dtype}, {y})};
}

enum class Filter : uint8_t { nearest, linear, cubic };

Filter read_filter(Layer& layer) {
  return layer.choice<Filter>("mode", {{"nearest", Filter::nearest},
                                       {"linear", Filter::linear},
                                       {"bilinear", Filter::linear},
                                       {"cubic", Filter::cubic}});
}

// Also Resize in opset 10.
Values upsample(Layer& layer) {
  const ValueId x = layer.input(0);
  std::vector<double> scales = optional_reals(layer, 1, "scales");
  if (const auto given = layer.find<std::vector<float>>("scales")) {
    scales.assign(given->begin(), given->end());
  }
  const Extents target = extents(layer.shape(x), axes_from(0, layer.rank(x)), scales, {});
  const Filter filter = read_filter(layer);
  if (filter == Filter::cubic) fail("mode 'cubic' needs opset 11");
  for (const Extent& extent : target) {
    const double step = 1 / extent.scale;
    if (filter == Filter::nearest && step > 1 && step != std::floor(step)) {
      fail("opsets before 11 do not say which cell is nearest when shrinking by {:g}", step);
    }
  }
  const Resize::Mode mode = filter == Filter::linear ? Resize::Mode::linear : Resize::Mode::floor;
  return resample(layer, target, {mode, Grid::asymmetric});
}

Method read_method(Layer& layer) {
  Method method{layer.choice<Resize::Mode>("nearest_mode",
                                           {{"round_prefer_floor", Resize::Mode::round_half_down},
                                            {"round_prefer_ceil", Resize::Mode::round_half_up},
                                            {"floor", Resize::Mode::floor},
                                            {"ceil", Resize::Mode::ceil}}),
                layer.choice<Grid>("coordinate_transformation_mode",
                                   {{"half_pixel", Grid::half_pixel},
                                    {"half_pixel_symmetric", Grid::symmetric},
                                    {"pytorch_half_pixel", Grid::pytorch},
                                    {"align_corners", Grid::corners},
                                    {"asymmetric", Grid::asymmetric},
                                    {"tf_half_pixel_for_nn", Grid::shifted}})};
  const Filter filter = read_filter(layer);
  const float coefficient = layer.real("cubic_coeff_a", -0.75F);
  if (filter != Filter::nearest) method.mode = Resize::Mode::linear;
  if (filter == Filter::cubic) method.cubic = coefficient;
  method.antialias = layer.flag("antialias") && filter != Filter::nearest;
  method.exclude_outside = layer.flag("exclude_outside");
  return method;
}

// Gives all of `axes` the least or the greatest of their scales, if the layer asks for that.
void keep_aspect(Layer& layer, const std::vector<int>& axes, Extents& target) {
  const int side = layer.choice<int>("keep_aspect_ratio_policy",
                                     {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  if (side == 0 || axes.empty()) return;
  if (optional_reals(layer, 3, "sizes").empty()) fail("keep_aspect_ratio_policy needs sizes");
  double scale = target[axes[0]].scale;
  for (const int axis : axes) {
    if ((target[axis].scale - scale) * side > 0) scale = target[axis].scale;
  }
  const Shape input = layer.shape(layer.input(0));
  for (const int axis : axes) {
    target[axis] = {checked_size(axis, std::round(scale * static_cast<double>(input[axis]))),
                    scale};
  }
}

Values resize(Layer& layer) {
  if (layer.opset() < 11) return upsample(layer);
  // These matter only to cropping, which is refused.
  layer.pass_over({"extrapolation_value"});
  layer.optional_input(1);
  const Method method = read_method(layer);
  const ValueId x = layer.input(0);
  const std::optional<Integers> given = layer.find<Integers>("axes");
  const std::vector<int> axes =
      given ? resolve_axes(*given, layer.rank(x)) : axes_from(0, layer.rank(x));
  Extents target = extents(layer.shape(x), axes, optional_reals(layer, 2, "scales"),
                           optional_reals(layer, 3, "sizes"));
  keep_aspect(layer, axes, target);
  return resample(layer, target, method);
}

}  // namespace

Rules resize_rules() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace lamina::onnx
