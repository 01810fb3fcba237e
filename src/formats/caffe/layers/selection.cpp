// Layers that pick elements or sum them up.
#include "formats/caffe/layers/rules.h"
#include "formats/take_along.h"

namespace lamina::caffe {
namespace {

struct Best {
  ValueId indices;  // as floats
  ValueId values;
};

// Of equal scores Caffe takes the last, so the axis is read backwards.
Best best_along(const Context& layer, ValueId x, int axis) {
  GraphBuilder& graph = layer.graph;
  const int64_t size = graph.shape(x)[axis];
  const int64_t count = layer.spec.argmax_param().top_k();
  if (count < 1 || count > size) fail("top_k is {}, expected 1 to {}", count, size);
  const ValueId reversed = graph.add(Slice{axis, size - 1, size, -1}, {x});
  const ValueId places = graph.add(TopK{axis, count}, {reversed});
  return {layer.scaled(graph.add(Cast{DType::f32}, {places}), -1, static_cast<float>(size - 1)),
          layer.spec.argmax_param().out_max_val() ? take_along(graph, reversed, places, axis)
                                                  : kAbsent};
}

Tops argmax(const Context& layer) {
  const schema::ArgMax& given = layer.spec.argmax_param();
  if (given.has_axis()) {
    const Best best = best_along(layer, layer.x(), layer.axis(given.axis()));
    return {given.out_max_val() ? best.values : best.indices};
  }
  const Shape rows{layer.shape()[layer.axis(0)], 1, layer.count(1, layer.rank())};
  const Best best = best_along(layer, layer.graph.reshape(layer.x(), rows), 2);
  const ValueId top =
      given.out_max_val() ? layer.graph.add(Concat{1}, {best.indices, best.values}) : best.indices;
  Shape shape = layer.graph.shape(top);
  shape.resize(std::max(layer.rank(), 3), 1);
  return {layer.graph.reshape(top, shape)};
}

// The rows of `table` that `indices` name. A negative one is an error in Caffe, so it is moved to
// where the look-up refuses it too.
ValueId rows_of(const Context& layer, ValueId table, ValueId indices) {
  GraphBuilder& graph = layer.graph;
  if (graph.shape(table).empty()) fail("the bottom has no axis to pick from");
  const ValueId is_negative = layer.combine(Binary::Kind::less, indices, graph.scalar(0));
  const ValueId moved = layer.scaled(indices, 1, -static_cast<float>(graph.shape(table)[0] + 1));
  const ValueId checked = graph.add(Select{}, {is_negative, moved, indices});
  return graph.add(Gather{0}, {table, graph.add(Cast{DType::i64}, {checked})});
}

Tops batch_reindex(const Context& layer) {
  const Shape indices = layer.graph.shape(layer.bottoms[1]);
  if (indices.size() != 1) fail("the indices have shape {}, expected one axis", to_string(indices));
  return {rows_of(layer, layer.x(), layer.bottoms[1])};
}

Tops embed(const Context& layer) {
  const schema::Embed& given = layer.spec.embed_param();
  if (given.num_output() == 0 || given.input_dim() == 0) {
    fail("num_output or input_dim is missing or 0, expected at least 1");
  }
  const ValueId rows =
      rows_of(layer, layer.weights({given.input_dim(), given.num_output()}, 1), layer.x());
  if (!given.bias_term()) return {rows};
  return {layer.combine(Binary::Kind::add, rows, layer.blob({given.num_output()}, kNearZero))};
}

Tops parameter(const Context& layer) {
  const auto& dims = layer.spec.parameter_param().shape().dim();
  return {layer.blob({dims.begin(), dims.end()}, kNearZero)};
}

Tops reduction(const Context& layer) {
  using Kind = schema::Reduction;
  const schema::Reduction& given = layer.spec.reduction_param();
  const int axis = layer.axis(given.axis());
  ValueId x =
      layer.graph.reshape(layer.x(), {layer.count(0, axis), layer.count(axis, layer.rank())});
  if (given.operation() == Kind::ASUM) x = layer.apply({Activation::Kind::abs}, x);
  if (given.operation() == Kind::SUMSQ) x = layer.combine(Binary::Kind::multiply, x, x);
  const Reduce reduce{given.operation() == Kind::MEAN ? Reduce::Kind::mean : Reduce::Kind::sum,
                      {1}};
  const ValueId totals = layer.scaled(layer.graph.add(reduce, {x}), given.coeff());
  return {layer.graph.reshape(totals, layer.dims(0, axis))};
}

}  // namespace

std::span<const Rule> selection_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"ArgMax", argmax},
      {"BatchReindex", batch_reindex, 2, 2},
      {"Embed", embed},
      {"Parameter", parameter, 0, 0},
      {"Reduction", reduction},
  });
  return kRules;
}

}  // namespace lamina::caffe
