#include "formats/caffe/layers/context.h"

#include <cmath>

namespace lamina::caffe {

Shape Context::dims(int first, int end) const {
  const Shape all = shape();
  return {all.begin() + first, all.begin() + end};
}

Shape Context::picture_shape(size_t bottom) const {
  Shape all = graph.shape(bottoms[bottom]);
  if (all.size() != 4) fail("the bottom has shape {}, expected NxCxHxW", to_string(all));
  return all;
}

ValueId Context::blob(const Shape& blob_shape, Spread spread) const {
  return parameters.take(spec, blob_shape, spread, graph);
}

ValueId Context::weights(const Shape& blob_shape, int64_t fan_in) const {
  // Values uniform in ±r have a variance of r^2 / 3.
  return blob(blob_shape, {0, std::sqrt(3 * seeding_gain / static_cast<float>(fan_in))});
}

ValueId Context::aligned(ValueId operand, int first_axis) const {
  Shape operand_shape = graph.shape(operand);
  if (operand_shape.empty()) return operand;
  const int end = first_axis + static_cast<int>(operand_shape.size());
  if (end > rank() || dims(first_axis, end) != operand_shape) {
    fail("an operand of shape {} does not match {} from axis {} on", to_string(operand_shape),
         to_string(shape()), first_axis);
  }
  operand_shape.resize(rank() - first_axis, 1);
  return graph.reshape(operand, operand_shape);
}

ValueId Context::apply(Activation function, ValueId value) const {
  return graph.add(Unary{function}, {value});
}

ValueId Context::combine(Binary::Kind kind, ValueId a, ValueId b) const {
  return graph.add(Binary{kind}, {a, b});
}

ValueId Context::scaled(ValueId value, float scale, float shift) const {
  if (scale == 1 && shift == 0) return value;
  return graph.add(Affine{}, {value, graph.scalar(scale), graph.scalar(shift)});
}

ValueId Context::is_less(ValueId a, ValueId b) const {
  return graph.add(Cast{DType::f32}, {combine(Binary::Kind::less, a, b)});
}

}  // namespace lamina::caffe
