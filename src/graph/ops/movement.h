#pragma once

#include "graph/ops/operands.h"

// Ops that move elements of any type and compute nothing. Most cost no step at run time: the
// layout pass turns them into views.
namespace lamina {

// The same elements in another place or order in memory. Only the layout pass adds it.
struct Copy {
  static constexpr std::string_view kName = "Copy";

  TensorType infer(const Operands& in) const { return in[0]; }
};

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  Shape shape;

  TensorType infer(const Operands& in) const;
};

// Output axis i is input axis order[i].
struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  std::vector<int> order;

  TensorType infer(const Operands& in) const;
};

// Takes `count` cells on one axis: start, start + step, and so on. The step may be negative.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  int axis = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;

  TensorType infer(const Operands& in) const;
};

struct Broadcast {
  static constexpr std::string_view kName = "Broadcast";
  Shape shape;

  TensorType infer(const Operands& in) const;
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  int axis = 0;

  TensorType infer(const Operands& in) const;
};

// Adds cells before and after each axis. Reflection does not repeat the edge.
struct Pad {
  static constexpr std::string_view kName = "Pad";
  enum class Mode : uint8_t { constant, reflect, edge, wrap };
  Shape before;
  Shape after;
  Mode mode = Mode::constant;
  float value = 0;

  TensorType infer(const Operands& in) const;
};

// Replaces `axis` of input 0 by the axes of input 1, whose int64 indices may count from the end.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  int axis = 0;

  TensorType infer(const Operands& in) const;
};

}  // namespace lamina
