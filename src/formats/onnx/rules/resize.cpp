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

Extents extents(const Shape& input, const std::vector<int>& axes, const std::vector<double>& scales,
                const std::vector<double>& sizes) {
  constexpr double kMaxSize = 0x1p40;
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
    if (std::isnan(after) || after < 1 || after > kMaxSize)
      fail("axis {} would have {} cells", axes[index], after);
    result[axes[index]] = {static_cast<int64_t>(after),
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

Resize make_resize(const Shape& input, const Extents& target, Resize::Mode mode, Grid grid) {
  if (input.size() != 4 || target[0].scale != 1 || target[1].scale != 1) {
    fail("only the height and width of a 4-dimensional input can be resized");
  }
  Resize resize{mode, {target[2].size, target[3].size}};
  for (const int axis : {0, 1}) {
    std::tie(resize.scale[axis], resize.offset[axis]) =
        positions(grid, input[2 + axis], target[2 + axis]);
  }
  return resize;
}

bool is_linear(Layer& layer) {
  return layer.choice<bool>("mode", {{"nearest", false}, {"linear", true}, {"bilinear", true}});
}

// Also Resize in opset 10.
Values upsample(Layer& layer) {
  const ValueId x = layer.input(0);
  std::vector<double> scales = optional_reals(layer, 1, "scales");
  if (const auto given = layer.find<std::vector<float>>("scales")) {
    scales.assign(given->begin(), given->end());
  }
  const Extents target = extents(layer.shape(x), axes_from(0, layer.rank(x)), scales, {});
  const Resize::Mode mode = is_linear(layer) ? Resize::Mode::linear : Resize::Mode::floor;
  const Resize resize = make_resize(layer.shape(x), target, mode, Grid::asymmetric);
  for (const double step : resize.scale) {
    if (mode == Resize::Mode::floor && step > 1 && step != std::floor(step)) {
      fail("opsets before 11 do not say which cell is nearest when shrinking by {:g}", step);
    }
  }
  return {layer.add(resize, {x})};
}

Values resize(Layer& layer) {
  if (layer.opset() < 11) return upsample(layer);
  // These matter only to the cubic mode and to cropping, which are refused.
  layer.pass_over({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  layer.optional_input(1);
  if (layer.flag("antialias")) fail("attribute 'antialias' is not supported");
  layer.choice<bool>("keep_aspect_ratio_policy", {{"stretch", true}});
  const auto grid = layer.choice<Grid>("coordinate_transformation_mode",
                                       {{"half_pixel", Grid::half_pixel},
                                        {"half_pixel_symmetric", Grid::symmetric},
                                        {"pytorch_half_pixel", Grid::pytorch},
                                        {"align_corners", Grid::corners},
                                        {"asymmetric", Grid::asymmetric},
                                        {"tf_half_pixel_for_nn", Grid::shifted}});
  const auto rounding = layer.choice<Resize::Mode>(
      "nearest_mode", {{"round_prefer_floor", Resize::Mode::round_half_down},
                       {"round_prefer_ceil", Resize::Mode::round_half_up},
                       {"floor", Resize::Mode::floor},
                       {"ceil", Resize::Mode::ceil}});
  const Resize::Mode mode = is_linear(layer) ? Resize::Mode::linear : rounding;

  const ValueId x = layer.input(0);
  const std::optional<Integers> axes = layer.find<Integers>("axes");
  const Extents target = extents(
      layer.shape(x), axes ? resolve_axes(*axes, layer.rank(x)) : axes_from(0, layer.rank(x)),
      optional_reals(layer, 2, "scales"), optional_reals(layer, 3, "sizes"));
  return {layer.add(make_resize(layer.shape(x), target, mode, grid), {x})};
}

}  // namespace

Rules resize_rules() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace lamina::onnx
