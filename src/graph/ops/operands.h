#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lamina/tensor.h"

namespace lamina {

// The types of a node's inputs, with the checks that shape rules share.
class Operands {
 public:
  explicit Operands(std::vector<std::optional<TensorType>> types) : types_(std::move(types)) {}

  size_t size() const { return types_.size(); }
  bool has(size_t index) const { return index < types_.size() && types_[index].has_value(); }

  // Each throws if the input is absent or is not as asked. `role` names it in the message.
  const TensorType& operator[](size_t index) const;
  const Shape& floats(size_t index, std::string_view role) const;
  const Shape& floats(size_t index, std::string_view role, int rank) const;

  // Throws if the input is present and is not float32 of this shape.
  void check_optional(size_t index, std::string_view role, const Shape& shape) const;

 private:
  std::vector<std::optional<TensorType>> types_;
};

// Throws unless 0 <= axis < rank.
void check_axis(int64_t axis, int rank);

// Counts a negative axis from the end, as all source formats do, and checks it.
int resolve_axis(int64_t axis, int rank);

}  // namespace lamina
