// Constants, shapes, and quantised weights.
#include <cmath>

#include "formats/tensorflow/model.h"
#include "formats/tensorflow/rules/rules.h"

namespace lamina::tensorflow {
namespace {

Values constant(Layer& layer) {
  const ValueId value = layer.weights(layer.required<Tensor>("value"));
  return {layer.cast(value, computed_type(layer.dtype(value)))};
}

Rule measure(std::string op) {
  return [op = std::move(op)](Layer& layer) -> Values {
    const DType dtype = to_dtype(layer.integer("out_type", static_cast<int64_t>(DType::i32)));
    return {layer.cast(onnx_op(layer, op, {layer.input(0)}), dtype)};
  };
}

Values rank(Layer& layer) { return {layer.scalar(layer.rank(layer.input(0)), DType::i32)}; }

Values fill(Layer& layer) {
  return {layer.add(Broadcast{list_input(layer, 0, "dims")}, {layer.input(1)})};
}

Rule filled_like(double value) {
  return [value](Layer& layer) -> Values {
    const ValueId x = layer.input(0);
    return {layer.add(Broadcast{layer.shape(x)}, {layer.scalar(value, layer.dtype(x))})};
  };
}

enum class Mode : uint8_t { min_combined, min_first, scaled };

struct Levels {
  float lowest;
  float highest;
};

template <class T>
constexpr Levels kLevels{std::numeric_limits<T>::min(), 1.F * std::numeric_limits<T>::max()};

Levels levels_of(DType dtype) {
  switch (dtype) {
    case DType::u8: return kLevels<uint8_t>;
    case DType::i8: return kLevels<int8_t>;
    case DType::u16: return kLevels<uint16_t>;
    case DType::i16: return kLevels<int16_t>;
    case DType::i32: return kLevels<int32_t>;
    default: fail("the input is {}, expected quantised integers", to_string(dtype));
  }
}

// real = stored * first + second. It is worked out in float32 as TensorFlow does, since the
// rounding of the minimum can go either way.
std::pair<float, float> decoding(Mode mode, Levels levels, bool narrow, float min, float max) {
  if (mode == Mode::scaled) {
    const float above = max / levels.highest;
    const float lowest = levels.lowest + (narrow ? 1 : 0);
    return {levels.lowest == 0 ? above : std::max(min / lowest, above), 0};
  }
  const float step = (max - min) / (levels.highest - levels.lowest);
  if (mode == Mode::min_first && step != 0) min = std::round(min / step) * step;
  return {step, min - levels.lowest * step};
}

Values dequantize(Layer& layer) {
  layer.pass_over({"dtype"});
  const ValueId x = layer.input(0);
  const auto mode = layer.choice<Mode>("mode", {{"MIN_COMBINED", Mode::min_combined},
                                                {"MIN_FIRST", Mode::min_first},
                                                {"SCALED", Mode::scaled}});
  const bool narrow = layer.flag("narrow_range");
  const std::vector<double> min = layer.reals(layer.input(1), "min_range");
  const std::vector<double> max = layer.reals(layer.input(2), "max_range");
  Shape shape(layer.rank(x), 1);
  if (layer.integer("axis", -1) != -1) shape[layer.axis(0, x)] = layer.shape(x)[layer.axis(0, x)];
  if (std::ssize(min) != element_count(shape) || max.size() != min.size()) {
    fail("it has {} minima and {} maxima, expected {}", min.size(), max.size(),
         element_count(shape));
  }
  std::vector<float> scales(min.size());
  std::vector<float> shifts(min.size());
  for (size_t index = 0; index < min.size(); ++index) {
    std::tie(scales[index], shifts[index]) =
        decoding(mode, levels_of(layer.dtype(x)), narrow, static_cast<float>(min[index]),
                 static_cast<float>(max[index]));
  }
  // Two roundings, so that the level that stands for zero gives exactly zero.
  const ValueId scaled = layer.binary(Binary::Kind::multiply, layer.cast(x, DType::f32),
                                      layer.constant(Tensor::of(shape, scales)));
  return {layer.binary(Binary::Kind::add, scaled, layer.constant(Tensor::of(shape, shifts)))};
}

}  // namespace

Rules constant_rules() {
  return {
      {"Const", constant},          {"Dequantize", dequantize},  {"Fill", fill},
      {"OnesLike", filled_like(1)}, {"Range", same_as("Range")}, {"Rank", rank},
      {"Shape", measure("Shape")},  {"Size", measure("Size")},   {"ZerosLike", filled_like(0)},
  };
}

}  // namespace lamina::tensorflow
