// Ops whose results are known before the network runs.
#include <cmath>

#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

template <class T>
Tensor vector_of(const std::vector<T>& values) {
  return Tensor::of<T>({std::ssize(values)}, values);
}

Values constant(Layer& layer) {
  const auto value = [&] {
    if (const auto one = layer.find<float>("value_float")) return Tensor::of<float>({}, {*one});
    if (const auto one = layer.find<int64_t>("value_int")) return Tensor::of<int64_t>({}, {*one});
    if (const auto many = layer.find<std::vector<float>>("value_floats")) return vector_of(*many);
    if (const auto many = layer.find<Integers>("value_ints")) return vector_of(*many);
    if (const auto tensor = layer.find<Tensor>("value")) return *tensor;
    layer.check_all_read();
    fail("it has no value");
  };
  return {layer.weights(value())};
}

Values constant_of_shape(Layer& layer) {
  const Tensor value = layer.find<Tensor>("value").value_or(Tensor::of<float>({}, {0}));
  const Shape shape = layer.integers(layer.input(0), "shape");
  return {layer.add(Broadcast{shape}, {layer.constant(value.reshaped({}))})};
}

Values shape(Layer& layer) {
  const Shape dims = layer.shape(layer.input(0));
  const int64_t rank = std::ssize(dims);
  const auto place = [&](int64_t axis) {
    return dims.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = place(layer.integer("start", 0));
  const auto end = std::max(start, place(layer.integer("end", rank)));
  for (auto dim = start; dim != end; ++dim) {
    layer.check_length_is_known(layer.input(0), static_cast<int>(dim - dims.begin()));
  }
  return {layer.constant(vector_of(Shape(start, end)))};
}

Values size(Layer& layer) {
  const ValueId x = layer.input(0);
  for (int axis = 0; axis < layer.rank(x); ++axis) layer.check_length_is_known(x, axis);
  return {layer.constant(Tensor::of<int64_t>({}, {element_count(layer.shape(x))}))};
}

Values range(Layer& layer) {
  constexpr double kLargestExact = 0x1p53;
  layer.pass_over({"stash_type"});
  const double start = layer.number(layer.input(0), "start");
  const double limit = layer.number(layer.input(1), "limit");
  const double delta = layer.number(layer.input(2), "delta");
  const double count = std::ceil((limit - start) / delta);
  if (!(std::abs(start) + std::abs(limit) + std::abs(count) < kLargestExact)) {
    fail("cannot count from {} to {} in steps of {}", start, limit, delta);
  }
  const TensorType type{DType::f64, {static_cast<int64_t>(std::max(count, 0.0))}};
  const Tensor values = Tensor::deferred(type, [=](int64_t index, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(sizeof(double))) {
      const double value = start + static_cast<double>(index++) * delta;
      std::copy_n(reinterpret_cast<const std::byte*>(&value), sizeof(double), out.begin());
    }
  });
  return {layer.cast(layer.constant(values), layer.dtype(layer.input(0)))};
}

// The rest serve position encodings, which depend on the size of a picture and not on its pixels.

Values like_input(Layer& layer, const std::vector<double>& values) {
  const ValueId x = layer.input(0);
  return {layer.cast(layer.constant(Tensor::of(layer.shape(x), values)), layer.dtype(x))};
}

Rule mapping(double (*function)(double)) {
  return [function](Layer& layer) {
    std::vector<double> values = layer.reals(layer.input(0), "input");
    for (double& value : values) value = function(value);
    return like_input(layer, values);
  };
}

Values cumulative_sum(Layer& layer) {
  for (const std::string_view name : {"exclusive", "reverse"}) {
    if (layer.flag(name)) fail("attribute '{}' is not supported", name);
  }
  const Shape dims = layer.shape(layer.input(0));
  const Integers axes = layer.list("axis", 1);
  check_count("axis", axes, 1);
  const int axis = resolve_axis(axes[0], layer.rank(layer.input(0)));
  const int64_t stride = as_matrix(dims, axis + 1)[1];
  std::vector<double> values = layer.reals(layer.input(0), "input");
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    if (index / stride % dims[axis] > 0) values[index] += values[index - stride];
  }
  return like_input(layer, values);
}

}  // namespace

Rules constant_rules() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Cos", mapping([](double x) { return std::cos(x); })},
      {"CumSum", cumulative_sum},
      {"Range", range},
      {"Shape", shape},
      {"Sin", mapping([](double x) { return std::sin(x); })},
      {"Size", size},
  };
}

}  // namespace lamina::onnx
