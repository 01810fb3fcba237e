#include "formats/tensorflow/channels_first.h"

#include "core/overloaded.h"
#include "passes/rewriter.h"

namespace lamina::tensorflow {
namespace {

bool is(const Node* node, const Transpose& transpose) {
  return is_op<Transpose>(node) && op_of<Transpose>(node)->order == transpose.order;
}

Shape reordered(const Shape& shape, const Transpose& transpose) {
  Shape result;
  for (const int axis : transpose.order) result.push_back(shape[axis]);
  return result;
}

// The op that does to NCHW what this one does to NHWC.
std::optional<Op> for_nchw(Op op) {
  const std::vector<int> axis_in_nchw = to_nhwc().order;
  const auto move = [&](int& axis) { axis = axis_in_nchw[axis]; };
  const Overloaded adapt{[&](Concat& concat) { move(concat.axis); },
                         [&](Slice& slice) { move(slice.axis); },
                         [&](Softmax& softmax) { move(softmax.axis); },
                         [&](Reduce& reduce) {
                           std::ranges::for_each(reduce.axes, move);
                           std::ranges::sort(reduce.axes);
                         },
                         [&](Pad& pad) {
                           pad.before = reordered(pad.before, to_nchw());
                           pad.after = reordered(pad.after, to_nchw());
                         },
                         [](auto&) {}};
  const Node node{op};
  if (!is_op<Unary, Binary, Affine, Select, Cast, Concat, Slice, Softmax, Reduce, Pad>(&node)) {
    return std::nullopt;
  }
  std::visit(adapt, op);
  return op;
}

// The NCHW value of which `id` is the NHWC view, or kAbsent.
ValueId picture_behind(const Rewriter& rewriter, ValueId id) {
  const Node* writer = rewriter.writer(id);
  return is(writer, to_nhwc()) ? writer->inputs[0] : kAbsent;
}

ValueId as_nchw(Rewriter& rewriter, ValueId id, const std::vector<LayerId>& layers) {
  if (const ValueId picture = picture_behind(rewriter, id); picture != kAbsent) return picture;
  Shape shape = rewriter.shape(id);
  if (shape.size() < 4) {
    if (element_count(shape) == 1) return id;
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    id = rewriter.add(Reshape{shape}, {id}, layers);
  }
  return rewriter.add(to_nchw(), {id}, layers);
}

ValueId add_in_nchw(Rewriter& rewriter, const Node& node) {
  std::optional<Op> op = for_nchw(node.op);
  if (!op) return kAbsent;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& id : inputs) id = as_nchw(rewriter, id, node.layers);
  return rewriter.add(std::move(*op), std::move(inputs), node.layers);
}

ValueId cancel(Rewriter& rewriter, const Node& node) {
  return is(&node, to_nchw()) ? picture_behind(rewriter, node.inputs[0]) : kAbsent;
}

ValueId sink(Rewriter& rewriter, const Node& node) {
  const auto is_picture = [&](ValueId id) {
    const ValueId picture = picture_behind(rewriter, id);
    return picture != kAbsent && picture_behind(rewriter, picture) == kAbsent;
  };
  if (rewriter.shape(node.output()).size() != 4 || std::ranges::none_of(node.inputs, is_picture)) {
    return kAbsent;
  }
  const ValueId result = add_in_nchw(rewriter, node);
  return result == kAbsent ? kAbsent : rewriter.add(to_nhwc(), {result}, node.layers);
}

// Padding of the graph's input has no transpose before it, and must reach its convolution.
ValueId hoist_above_pad(Rewriter& rewriter, const Node& node) {
  const Node* pad = rewriter.writer(node.inputs[0]);
  return is(&node, to_nchw()) && is_op<Pad>(pad) ? add_in_nchw(rewriter, *pad) : kAbsent;
}

// The picture in which `reshape` repeats each cell of an axis, as tf.repeat does, or kAbsent.
ValueId before_repeat(const Rewriter& rewriter, const Node* reshape, int axis) {
  const Node* tile = is_op<Reshape>(reshape) ? rewriter.writer(reshape->inputs[0]) : nullptr;
  const Node* expand = is_op<Broadcast>(tile) ? rewriter.writer(tile->inputs[0]) : nullptr;
  if (!is_op<Reshape>(expand)) return kAbsent;
  const TensorType source = rewriter.graph().type(expand->inputs[0]);
  const Shape tiled = rewriter.shape(tile->output());
  if (source.dtype != DType::f32 || source.rank() != 4 || tiled.size() != 5) return kAbsent;
  const auto with_axis = [&](int64_t cells) {
    Shape shape = source.shape;
    shape.insert(shape.begin() + axis + 1, cells);
    return shape;
  };
  Shape repeated = source.shape;
  repeated[axis] = element_count({tiled[axis], tiled[axis + 1]});
  const bool is_match = rewriter.shape(expand->output()) == with_axis(1) &&
                        tiled == with_axis(tiled[axis + 1]) && element_count(tiled) > 0 &&
                        rewriter.shape(reshape->output()) == repeated;
  return is_match ? expand->inputs[0] : kAbsent;
}

// Keras enlarges a picture by repeating its rows, and then its columns.
ValueId repeats_to_resize(Rewriter& rewriter, const Node& node) {
  const ValueId tall = before_repeat(rewriter, &node, 2);
  const ValueId x = before_repeat(rewriter, rewriter.writer(tall), 1);
  if (x == kAbsent) return kAbsent;
  const Shape from = rewriter.shape(x);
  const Shape to = rewriter.shape(node.output());
  const Resize resize{
      Resize::Mode::floor, {to[1], to[2]}, {1.0 * from[1] / to[1], 1.0 * from[2] / to[2]}};
  const ValueId y = rewriter.add(resize, {as_nchw(rewriter, x, node.layers)}, node.layers);
  return rewriter.add(to_nhwc(), {y}, node.layers);
}

// tf.tensordot makes a matrix of its input for a Dense, which needs none.
ValueId dense_over_last_axis(Rewriter& rewriter, const Node& node) {
  const Node* dense = is_op<Reshape>(&node) ? rewriter.writer(node.inputs[0]) : nullptr;
  const Node* flatten = is_op<Dense>(dense) ? rewriter.writer(dense->inputs[kData]) : nullptr;
  if (!is_op<Reshape>(flatten)) return kAbsent;
  Shape shape = rewriter.shape(flatten->inputs[0]);
  if (shape.empty() || shape.back() != rewriter.shape(flatten->output()).back()) return kAbsent;
  shape.back() = rewriter.shape(dense->output()).back();
  if (shape != rewriter.shape(node.output())) return kAbsent;
  std::vector<ValueId> inputs = dense->inputs;
  inputs[kData] = flatten->inputs[0];
  return rewriter.add(dense->op, std::move(inputs), dense->layers);
}

void mark_layers(Graph& graph) {
  for (const Node& node : graph.nodes) {
    const Shape& shape = graph.shape(node.output());
    if (shape.size() != 4 || is_op<Transpose, Reshape>(&node) || node.layers.empty()) continue;
    SourceLayer& layer = graph.layers[node.layers.front()];
    const auto is_view = [&](const TensorInfo& output) {
      return output.shape == reordered(shape, to_nhwc());
    };
    layer.channels_last |= std::ranges::any_of(layer.outputs, is_view);
  }
}

}  // namespace

void cancel_transposes(Graph& graph) {
  rewrite(graph, {cancel, sink, hoist_above_pad, repeats_to_resize, dense_over_last_axis}, false);
  mark_layers(graph);
}

}  // namespace lamina::tensorflow
