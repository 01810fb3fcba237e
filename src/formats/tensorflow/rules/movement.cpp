// Ops that reshape, join and pad.
#include "formats/tensorflow/rules/rules.h"
#include "passes/layout/order.h"

namespace lamina::tensorflow {
namespace {

Values squeeze(Layer& layer) {
  Attributes axes;
  const Integers given = layer.find<Integers>("squeeze_dims").value_or(Integers{});
  if (!given.empty()) axes["axes"] = given;
  return {onnx_op(layer, "Squeeze", {layer.input(0)}, axes)};
}

Values transpose(Layer& layer) {
  return {onnx_op(layer, "Transpose", {layer.input(0)}, {{"perm", list_input(layer, 1, "perm")}})};
}

Rule concat(bool axis_is_first) {
  return [axis_is_first](Layer& layer) -> Values {
    Values parts = layer.all_inputs();
    const size_t place = axis_is_first ? 0 : parts.size() - 1;
    parts.erase(parts.begin() + static_cast<int64_t>(place));
    return {onnx_op(layer, "Concat", parts, {{"axis", integer_input(layer, place, "axis")}})};
  };
}

Values pack(Layer& layer) {
  const int64_t axis = layer.integer("axis", 0);
  Values parts = layer.all_inputs();
  for (ValueId& part : parts)
    part = onnx_op(layer, "Unsqueeze", {part}, {{"axes", Integers{axis}}});
  return {onnx_op(layer, "Concat", parts, {{"axis", axis}})};
}

Values broadcast_to(Layer& layer) {
  return {layer.add(Broadcast{list_input(layer, 1, "shape")}, {layer.input(0)})};
}

Pad padding_of(Layer& layer, ValueId x, size_t index) {
  auto [before, after] = columns_input(layer, index, "paddings", layer.rank(x));
  return {std::move(before), std::move(after)};
}

Values pad(Layer& layer) {
  const ValueId x = layer.input(0);
  Pad padding = padding_of(layer, x, 1);
  if (const ValueId value = layer.optional_input(2); value != kAbsent) {
    padding.value = static_cast<float>(layer.number(value, "constant_values"));
  }
  return {layer.add(padding, {x})};
}

// A mirror that repeats the edge.
ValueId pad_symmetrically(Layer& layer, ValueId x, const Pad& padding) {
  for (int axis = 0; axis < layer.rank(x); ++axis) {
    const int64_t before = padding.before[axis];
    const int64_t after = padding.after[axis];
    Values parts{x};
    if (before > 0) parts.insert(parts.begin(), layer.slice(x, {axis, before - 1, before, -1}));
    if (after > 0) parts.push_back(layer.slice(x, {axis, layer.shape(x)[axis] - 1, after, -1}));
    if (parts.size() > 1) x = layer.add(Concat{axis}, parts);
  }
  return x;
}

// The shapes and the order of axes that move blocks of cells between space and the batch.
struct Blocks {
  Shape in_space;  // [batch, rows, block height, columns, block width, the rest]
  Shape in_batch;  // [block height, block width, batch, rows, columns, the rest]
  std::vector<int> to_batch;
  std::vector<int> to_space;

  // `grid` is [batch, rows, columns, the rest], for any number of axes in the block.
  Blocks(const Shape& grid, const Integers& block) {
    std::vector<int> others;
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      others.push_back(static_cast<int>(in_space.size()));
      in_space.push_back(grid[axis]);
      if (axis == 0 || axis > block.size()) continue;
      to_batch.push_back(static_cast<int>(in_space.size()));
      in_space.push_back(block[axis - 1]);
    }
    to_batch.insert(to_batch.end(), others.begin(), others.end());
    for (const int axis : to_batch) in_batch.push_back(in_space[axis]);
    to_space = inverse(to_batch);
  }
};

Integers block_shape(Layer& layer) {
  Integers block = list_input(layer, 1, "block_shape");
  if (std::ssize(block) >= layer.rank(layer.input(0)) || element_count(block) == 0) {
    fail("blocks of {} do not suit an input of {}", to_string(block),
         to_string(layer.shape(layer.input(0))));
  }
  return block;
}

Values space_to_batch(Layer& layer) {
  const Integers block = block_shape(layer);
  const auto [before, after] = columns_input(layer, 2, "paddings", block.size());
  Pad padding{Shape(layer.rank(layer.input(0))), Shape(layer.rank(layer.input(0)))};
  std::ranges::copy(before, padding.before.begin() + 1);
  std::ranges::copy(after, padding.after.begin() + 1);
  const ValueId x = layer.add(padding, {layer.input(0)});
  Shape grid = layer.shape(x);
  for (size_t axis = 0; axis < block.size(); ++axis) grid[axis + 1] /= block[axis];
  const Blocks blocks(grid, block);
  grid[0] = element_count({grid[0], element_count(block)});
  return {layer.reshape(layer.add(Transpose{blocks.to_batch}, {layer.reshape(x, blocks.in_space)}),
                        grid)};
}

Values batch_to_space(Layer& layer) {
  const Integers block = block_shape(layer);
  const auto [before, after] = columns_input(layer, 2, "crops", block.size());
  Shape shape = layer.shape(layer.input(0));
  shape[0] /= element_count(block);
  const Blocks blocks(shape, block);
  for (size_t axis = 0; axis < block.size(); ++axis) {
    shape[axis + 1] = element_count({shape[axis + 1], block[axis]});
  }
  const ValueId x = layer.reshape(layer.input(0), blocks.in_batch);
  ValueId y = layer.reshape(layer.add(Transpose{blocks.to_space}, {x}), shape);
  for (int axis = 0; axis < std::ssize(block); ++axis) {
    y = layer.slice(y, {axis + 1, before[axis], shape[axis + 1] - before[axis] - after[axis]});
  }
  return {y};
}

}  // namespace

ValueId mirror_pad(Layer& layer, ValueId x, size_t paddings_index) {
  Pad padding = padding_of(layer, x, paddings_index);
  padding.mode = layer.choice<Pad::Mode>(
      "mode", {{"REFLECT", Pad::Mode::reflect}, {"SYMMETRIC", Pad::Mode::edge}});
  const auto is_wide = [](int64_t cells) { return cells > 1; };
  if (padding.mode == Pad::Mode::edge && (std::ranges::any_of(padding.before, is_wide) ||
                                          std::ranges::any_of(padding.after, is_wide))) {
    return pad_symmetrically(layer, x, padding);
  }
  return layer.add(padding, {x});
}

Rules movement_rules() {
  return {
      {"BatchToSpaceND", batch_to_space},
      {"BroadcastTo", broadcast_to},
      {"Concat", concat(true)},
      {"ConcatV2", concat(false)},
      {"ExpandDims", same_as("Unsqueeze")},
      {"MirrorPad", [](Layer& layer) { return Values{mirror_pad(layer, layer.input(0), 1)}; }},
      {"Pack", pack},
      {"Pad", pad},
      {"PadV2", pad},
      {"Reshape", same_as("Reshape", {{"allowzero", 1}})},
      {"SpaceToBatchND", space_to_batch},
      {"Squeeze", squeeze},
      {"Tile", same_as("Tile")},
      {"Transpose", transpose},
  };
}

}  // namespace lamina::tensorflow
