#include "graph/ops/operands.h"

#include "core/error.h"

namespace lamina {

const TensorType& Operands::operator[](size_t index) const {
  if (!has(index)) fail("input {} is missing", index);
  return *types_[index];
}

const Shape& Operands::floats(size_t index, std::string_view role) const {
  const TensorType& type = (*this)[index];
  if (type.dtype != DType::f32) fail("the {} is {}, expected float32", role, to_string(type.dtype));
  return type.shape;
}

const Shape& Operands::floats(size_t index, std::string_view role, int rank) const {
  const Shape& shape = floats(index, role);
  if (std::ssize(shape) != rank) {
    fail("the {} has shape {}, expected {} dimensions", role, to_string(shape), rank);
  }
  return shape;
}

void Operands::check_optional(size_t index, std::string_view role, const Shape& shape) const {
  if (has(index) && floats(index, role) != shape) {
    fail("the {} has shape {}, expected {}", role, to_string((*this)[index].shape),
         to_string(shape));
  }
}

void check_axis(int64_t axis, int rank) {
  if (axis < 0 || axis >= rank) fail("axis {} is outside a tensor of {} dimensions", axis, rank);
}

int resolve_axis(int64_t axis, int rank) {
  const int64_t resolved = axis < 0 && axis >= -rank ? axis + rank : axis;
  check_axis(resolved, rank);
  return static_cast<int>(resolved);
}

}  // namespace lamina
