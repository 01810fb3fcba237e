#pragma once

#include "core/error.h"
#include "formats/caffe/parameters.h"
#include "graph/builder.h"

namespace lamina::caffe {

using Tops = std::vector<ValueId>;

// What the rule for a layer type works with.
struct Context {
  const schema::Layer& spec;
  std::vector<ValueId> bottoms;
  GraphBuilder& graph;
  Parameters& parameters;
  float seeding_gain = 1;

  // The first bottom, and facts about it.
  ValueId x() const { return bottoms.front(); }
  Shape shape() const { return graph.shape(x()); }
  int rank() const { return static_cast<int>(shape().size()); }
  int axis(int64_t signed_axis) const { return resolve_axis(signed_axis, rank()); }
  Shape dims(int first, int end) const;
  int64_t count(int first, int end) const { return element_count(dims(first, end)); }
  Shape picture_shape(size_t bottom = 0) const;  // throws unless it has four axes

  // The layer's next blob.
  ValueId blob(const Shape& blob_shape, Spread spread) const;
  ValueId weights(const Shape& blob_shape, int64_t fan_in) const;

  // Reshapes `operand` to broadcast over the first bottom with its axes starting at `first_axis`.
  ValueId aligned(ValueId operand, int first_axis) const;

  ValueId apply(Activation function, ValueId value) const;
  ValueId combine(Binary::Kind kind, ValueId a, ValueId b) const;
  ValueId scaled(ValueId value, float scale, float shift = 0) const;
  ValueId is_less(ValueId a, ValueId b) const;  // as 1 or 0
};

}  // namespace lamina::caffe
