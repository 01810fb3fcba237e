#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

ValueId transposed(Layer& layer, ValueId x) {
  std::vector<int> order = axes_from(0, layer.rank(x));
  if (order.size() < 2) return x;
  std::swap(order.back(), order[order.size() - 2]);
  return layer.add(Transpose{order}, {x});
}

// NumPy's matmul, where a vector stands for one row on the left and one column on the right.
ValueId product(Layer& layer, ValueId a, ValueId b) {
  const bool is_row = layer.rank(a) == 1;
  const bool is_column = layer.rank(b) == 1;
  if (is_row) a = layer.reshape(a, {1, layer.shape(a)[0]});
  if (is_column) b = layer.reshape(b, {layer.shape(b)[0], 1});
  const ValueId y = layer.add(MatMul{}, {a, b});
  Shape shape = layer.shape(y);
  if (is_row) shape.erase(shape.end() - 2);
  if (is_column) shape.pop_back();
  return layer.reshape(y, shape);
}

Values matmul(Layer& layer) { return {product(layer, layer.input(0), layer.input(1))}; }

Values gemm(Layer& layer) {
  const ValueId a = layer.flag("transA") ? transposed(layer, layer.input(0)) : layer.input(0);
  const ValueId b = layer.scale(layer.input(1), layer.real("alpha", 1));
  const bool is_transposed = layer.flag("transB");
  if (layer.rank(b) != 2) fail("B has shape {}, expected a matrix", to_string(layer.shape(b)));
  const int64_t features = layer.shape(b)[is_transposed ? 0 : 1];

  const float beta = layer.real("beta", 1);
  ValueId c = layer.optional_input(2);
  c = c == kAbsent || beta == 0 ? kAbsent : layer.scale(c, beta);

  ValueId y = kAbsent;
  // Quantised weights are not constant yet, but their bias is.
  if (layer.is_constant(b) || layer.is_constant(c)) {
    const bool is_bias = layer.is_constant(c) && (layer.shape(c) == Shape{features} ||
                                                  layer.shape(c) == Shape{1, features});
    const ValueId bias = is_bias ? layer.reshape(std::exchange(c, kAbsent), {features}) : kAbsent;
    y = layer.add(Dense{}, {a, is_transposed ? b : transposed(layer, b), bias});
  } else {
    y = product(layer, a, is_transposed ? transposed(layer, b) : b);
  }
  return {c == kAbsent ? y : layer.binary(Binary::Kind::add, y, c)};
}

}  // namespace

Rules linear_rules() { return {{"Gemm", gemm}, {"MatMul", matmul}}; }

}  // namespace lamina::onnx
