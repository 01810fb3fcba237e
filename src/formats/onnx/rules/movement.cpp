#include "core/view.h"
#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

Values reshape(Layer& layer) {
  const Shape from = layer.shape(layer.input(0));
  Shape to = layer.list("shape", 1);
  if (!layer.flag("allowzero")) {
    for (size_t axis = 0; axis < std::min(from.size(), to.size()); ++axis) {
      if (to[axis] == 0) to[axis] = from[axis];
    }
  }
  if (const auto open = std::find(to.begin(), to.end(), -1); open != to.end()) {
    *open = 1;
    const int64_t rest = element_count(to);
    if (rest == 0 || element_count(from) % rest != 0) {
      *open = kFreeDim;
      fail("cannot reshape {} to {}", to_string(from), to_string(to));
    }
    *open = element_count(from) / rest;
  }
  return {layer.reshape(layer.input(0), to)};
}

Values flatten(Layer& layer) {
  const ValueId x = layer.input(0);
  const int axis = layer.integer("axis", 1) == layer.rank(x) ? layer.rank(x) : layer.axis(1, x);
  return {layer.reshape(x, as_matrix(layer.shape(x), axis))};
}

Values squeeze(Layer& layer) {
  Shape shape = layer.shape(layer.input(0));
  const std::optional<Integers> axes = layer.find_list("axes", 1);
  for (const int axis : resolve_axes(axes.value_or(Integers{}), layer.rank(layer.input(0)))) {
    if (shape[axis] != 1) fail("axis {} has {} cells, expected 1", axis, shape[axis]);
    shape[axis] = kFreeDim;
  }
  std::erase(shape, axes ? kFreeDim : 1);
  return {layer.reshape(layer.input(0), shape)};
}

Values unsqueeze(Layer& layer) {
  const Shape from = layer.shape(layer.input(0));
  const Integers axes = layer.list("axes", 1);
  Shape to(from.size() + axes.size(), kFreeDim);
  for (const int axis : resolve_axes(axes, static_cast<int>(to.size()))) to[axis] = 1;
  auto next = from.begin();
  for (int64_t& dim : to) dim = dim == kFreeDim ? *next++ : dim;
  return {layer.reshape(layer.input(0), to)};
}

Values transpose(Layer& layer) {
  const ValueId x = layer.input(0);
  std::vector<int> order = axes_from(0, layer.rank(x));
  std::reverse(order.begin(), order.end());
  if (const auto given = layer.find<Integers>("perm")) order = resolve_axes(*given, layer.rank(x));
  return {layer.add(Transpose{order}, {x})};
}

Values concat(Layer& layer) {
  const Values parts = layer.all_inputs();
  const int axis = resolve_axis(layer.required<int64_t>("axis"), layer.rank(parts[0]));
  return {parts.size() == 1 ? parts[0] : layer.add(Concat{axis}, parts)};
}

ValueId broadcast_to(Layer& layer, ValueId x, const Shape& shape) {
  return layer.shape(x) == shape ? x : layer.add(Broadcast{shape}, {x});
}

Values expand(Layer& layer) {
  const ValueId x = layer.input(0);
  return {broadcast_to(layer, x, broadcast(layer.shape(x), layer.list("shape", 1)))};
}

Values tile(Layer& layer) {
  const Shape from = layer.shape(layer.input(0));
  const Integers repeats = layer.list("repeats", 1);
  check_count("repeats", repeats, from.size());
  Shape spaced;
  Shape repeated;
  Shape joined;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    joined.push_back(element_count({repeats[axis], from[axis]}));
    const bool needs_axis = repeats[axis] != 1 && from[axis] != 1;
    if (needs_axis) {
      spaced.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(from[axis]);
    repeated.push_back(needs_axis ? from[axis] : joined.back());
  }
  return {
      layer.reshape(broadcast_to(layer, layer.reshape(layer.input(0), spaced), repeated), joined)};
}

Values pad(Layer& layer) {
  ValueId x = layer.input(0);
  const int rank = layer.rank(x);
  const ValueId value = layer.optional_input(2);
  Pad padding{Shape(rank), Shape(rank),
              layer.choice<Pad::Mode>("mode", {{"constant", Pad::Mode::constant},
                                               {"reflect", Pad::Mode::reflect},
                                               {"edge", Pad::Mode::edge},
                                               {"wrap", Pad::Mode::wrap}}),
              value == kAbsent ? layer.real("value", 0)
                               : static_cast<float>(layer.number(value, "constant_value"))};
  const std::optional<Integers> given = layer.find_list("axes", 3);
  const std::vector<int> axes = given ? resolve_axes(*given, rank) : axes_from(0, rank);
  const Integers pads = layer.list("pads", 1);
  check_count("pads", pads, 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = layer.shape(x)[axes[i]];
    const int64_t cut_before = std::min<int64_t>(pads[i], 0);  // negative padding crops
    const int64_t cut_after = std::min<int64_t>(pads[i + axes.size()], 0);
    if (cut_before < -size || cut_after < -size - cut_before) {
      fail("the padding removes more than the {} cells of axis {}", size, axes[i]);
    }
    x = layer.slice(x, {axes[i], -cut_before, size + cut_before + cut_after});
    padding.before[axes[i]] = pads[i] - cut_before;
    padding.after[axes[i]] = pads[i + axes.size()] - cut_after;
  }
  const bool adds_nothing = padding.before == Shape(rank) && padding.after == Shape(rank);
  return {adds_nothing ? x : layer.add(padding, {x})};
}

// Moves square blocks of pixels into the channels, or back.
Rule blocks(bool to_depth) {
  return [to_depth](Layer& layer) -> Values {
    const ValueId x = layer.input(0);
    const auto block = layer.required<int64_t>("blocksize");
    const bool channel_first = layer.choice<bool>("mode", {{"DCR", false}, {"CRD", true}});
    if (layer.rank(x) != 4 || block < 1) {
      fail("cannot move blocks of {} in shape {}", block, to_string(layer.shape(x)));
    }
    const auto shuffle = [&](const Shape& parts, std::vector<int> order, const Shape& result) {
      return layer.reshape(layer.add(Transpose{std::move(order)}, {layer.reshape(x, parts)}),
                           result);
    };
    const Shape s = layer.shape(x);
    const int64_t area = element_count({block, block});
    if (to_depth) {
      return {shuffle({s[0], s[1], s[2] / block, block, s[3] / block, block},
                      channel_first ? std::vector{0, 1, 3, 5, 2, 4} : std::vector{0, 3, 5, 1, 2, 4},
                      {s[0], element_count({s[1], area}), s[2] / block, s[3] / block})};
    }
    const int64_t channels = s[1] / area;
    const Shape result{s[0], channels, element_count({s[2], block}), element_count({s[3], block})};
    return {channel_first
                ? shuffle({s[0], channels, block, block, s[2], s[3]}, {0, 1, 4, 2, 5, 3}, result)
                : shuffle({s[0], block, block, channels, s[2], s[3]}, {0, 3, 4, 1, 5, 2}, result)};
  };
}

}  // namespace

Rules movement_rules() {
  return {
      {"Concat", concat},
      {"DepthToSpace", blocks(false)},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Pad", pad},
      {"Reshape", reshape},
      {"SpaceToDepth", blocks(true)},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace lamina::onnx
