// Layers that move elements and compute nothing.
#include "formats/caffe/layers/rules.h"

namespace lamina::caffe {
namespace {

// The first bottom's shape, with the axes from `first` to before `end` replaced.
Shape spliced(const Context& layer, int first, int end, const Shape& replacement) {
  Shape shape = layer.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), replacement.begin(),
               replacement.end());
  return shape;
}

Tops split(const Context& layer) { return Tops(layer.spec.top_size(), layer.x()); }

Tops silence(const Context&) { return {}; }

Tops concat(const Context& layer) {
  const schema::Concat& given = layer.spec.concat_param();
  if (given.has_axis() && given.has_concat_dim()) fail("give axis or concat_dim, not both");
  const int axis = layer.axis(given.has_concat_dim() ? int64_t{given.concat_dim()} : given.axis());
  return {layer.bottoms.size() == 1 ? layer.x() : layer.graph.add(Concat{axis}, layer.bottoms)};
}

Tops slice(const Context& layer) {
  const schema::Slice& given = layer.spec.slice_param();
  if (given.has_axis() && given.has_slice_dim()) fail("give axis or slice_dim, not both");
  const int axis = layer.axis(given.has_slice_dim() ? int64_t{given.slice_dim()} : given.axis());
  const int64_t size = layer.shape()[axis];
  const int parts = layer.spec.top_size();
  Shape ends(given.slice_point().begin(), given.slice_point().end());
  if (ends.empty()) {
    if (parts == 0 || size % parts != 0) fail("{} tops do not divide {} evenly", parts, size);
    for (int part = 1; part < parts; ++part) ends.push_back(size / parts * part);
  }
  ends.push_back(size);
  Tops tops;
  int64_t start = 0;
  for (const int64_t end : ends) {
    if (end <= start || end > size) fail("each slice_point must rise, from 1 to {}", size - 1);
    tops.push_back(layer.graph.add(Slice{axis, start, end - start}, {layer.x()}));
    start = end;
  }
  return tops;
}

Tops crop(const Context& layer) {
  const schema::Crop& given = layer.spec.crop_param();
  const Shape target = layer.graph.shape(layer.bottoms[1]);
  const int first = layer.axis(given.axis());
  const int offsets = given.offset_size();
  if (std::ssize(target) != layer.rank()) {
    fail("cannot crop {} to {}", to_string(layer.shape()), to_string(target));
  }
  if (offsets > 1 && offsets != layer.rank() - first) {
    fail("there are {} offsets, expected 1 or {}", offsets, layer.rank() - first);
  }
  ValueId result = layer.x();
  for (int axis = first; axis < layer.rank(); ++axis) {
    const int64_t offset = offsets == 0 ? 0 : given.offset(offsets == 1 ? 0 : axis - first);
    result = layer.graph.add(Slice{axis, offset, target[axis]}, {result});
  }
  return {result};
}

Tops flatten(const Context& layer) {
  const int first = layer.axis(layer.spec.flatten_param().axis());
  const int end = layer.axis(layer.spec.flatten_param().end_axis()) + 1;
  if (end <= first) fail("end_axis is {}, which is before axis, {}", end - 1, first);
  return {layer.graph.reshape(layer.x(), spliced(layer, first, end, {layer.count(first, end)}))};
}

Tops reshape(const Context& layer) {
  const schema::Reshape& given = layer.spec.reshape_param();
  // The axis is a place between two axes, so there is one more than the rank.
  const int first = resolve_axis(given.axis(), layer.rank() + 1);
  if (given.num_axes() < -1 || given.num_axes() > layer.rank() - first) {
    fail("num_axes is {}, expected -1 to {}", given.num_axes(), layer.rank() - first);
  }
  const int end = given.num_axes() == -1 ? layer.rank() : first + given.num_axes();
  Shape dims(given.shape().dim().begin(), given.shape().dim().end());
  for (int index = 0; index < std::ssize(dims); ++index) {
    if (dims[index] == 0) dims[index] = layer.shape()[layer.axis(first + index)];
  }
  if (std::ranges::count(dims, -1) > 1) fail("more than one dim is -1");
  if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    *open = layer.count(first, end) / element_count(dims);
  }
  return {layer.graph.reshape(layer.x(), spliced(layer, first, end, dims))};
}

Tops permute(const Context& layer) {
  std::vector<int> order;
  for (const uint32_t axis : layer.spec.permute_param().order()) order.push_back(layer.axis(axis));
  for (int axis = 0; axis < layer.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return {layer.graph.add(Transpose{order}, {layer.x()})};
}

Tops shuffle_channel(const Context& layer) {
  const Shape shape = layer.picture_shape();
  const int64_t groups = layer.spec.shuffle_channel_param().group();
  if (groups == 0 || shape[1] % groups != 0) {
    fail("{} groups do not divide {} channels", groups, shape[1]);
  }
  const ValueId grouped =
      layer.graph.reshape(layer.x(), spliced(layer, 1, 2, {groups, shape[1] / groups}));
  return {layer.graph.reshape(layer.graph.add(Transpose{{0, 2, 1, 3, 4}}, {grouped}), shape)};
}

Tops tile(const Context& layer) {
  const int axis = layer.axis(layer.spec.tile_param().axis());
  const int64_t tiles = layer.spec.tile_param().tiles();
  if (tiles == 0) fail("tiles is missing or 0, expected at least 1");
  const ValueId single = layer.graph.reshape(layer.x(), spliced(layer, axis, axis, {1}));
  const ValueId copies = layer.graph.add(Broadcast{spliced(layer, axis, axis, {tiles})}, {single});
  return {
      layer.graph.reshape(copies, spliced(layer, axis, axis + 1, {tiles * layer.shape()[axis]}))};
}

}  // namespace

std::span<const Rule> movement_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"Concat", concat, 1, Rule::kMany},
      {"Crop", crop, 2, 2},
      {"Flatten", flatten},
      {"Permute", permute},
      {"Reshape", reshape},
      {"ShuffleChannel", shuffle_channel},
      {"Silence", silence, 1, Rule::kMany},
      {"Slice", slice},
      {"Split", split},
      {"Tile", tile},
  });
  return kRules;
}

}  // namespace lamina::caffe
