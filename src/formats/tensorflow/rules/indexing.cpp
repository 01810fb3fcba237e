// Ops that take parts of a tensor.
#include <bit>
#include <numeric>

#include "formats/onnx/rules/rules.h"
#include "formats/tensorflow/rules/rules.h"

namespace lamina::tensorflow {
namespace {

constexpr int64_t kLast = std::numeric_limits<int64_t>::max();
constexpr int64_t kFirst = std::numeric_limits<int64_t>::min();

// Python's x[start:end:step] on one axis.
ValueId python_slice(Layer& layer, ValueId x, int axis, int64_t start, int64_t end, int64_t step) {
  // ONNX would start such a walk at the first cell.
  if (step < 0 && start < -layer.shape(x)[axis]) return layer.slice(x, {axis});
  return onnx_op(layer, "Slice", {x},
                 {{"starts", Integers{start}},
                  {"ends", Integers{end}},
                  {"axes", Integers{axis}},
                  {"steps", Integers{step}}});
}

// Bit i of each mask concerns entry i of the index expression.
class Masks {
 public:
  Masks(Layer& layer, size_t entries) : layer_(layer), entries_(entries) {
    if (entries >= 32) fail("the index has {} entries, expected at most 31", entries);
  }

  uint32_t operator[](std::string_view name) const {
    return static_cast<uint32_t>(layer_.integer(name, 0)) & ((1U << entries_) - 1);
  }

 private:
  Layer& layer_;
  size_t entries_;
};

Values strided_slice(Layer& layer) {
  ValueId x = layer.input(0);
  const Integers begin = list_input(layer, 1, "begin");
  const Integers end = list_input(layer, 2, "end");
  const Integers strides = list_input(layer, 3, "strides");
  check_count("end", end, begin.size());
  check_count("strides", strides, begin.size());
  const Masks masks(layer, begin.size());
  const uint32_t open_begin = masks["begin_mask"];
  const uint32_t open_end = masks["end_mask"];
  const uint32_t single = masks["shrink_axis_mask"];
  const uint32_t ellipsis = masks["ellipsis_mask"];
  const uint32_t added = masks["new_axis_mask"] & ~ellipsis;
  const int indexed = static_cast<int>(begin.size()) - std::popcount(ellipsis | added);
  if (indexed > layer.rank(x) || std::popcount(ellipsis) > 1) {
    fail("the index does not suit an input of {}", to_string(layer.shape(x)));
  }
  Shape shape;
  int axis = 0;
  const auto keep_axes = [&](int count) {
    while (count-- > 0) shape.push_back(layer.shape(x)[axis++]);
  };
  for (size_t entry = 0; entry < begin.size(); ++entry) {
    const auto is_in = [&](uint32_t mask) { return ((mask >> entry) & 1U) != 0; };
    const bool forward = strides[entry] > 0;
    if (is_in(ellipsis)) {
      keep_axes(layer.rank(x) - indexed);
    } else if (is_in(added)) {
      shape.push_back(1);
    } else if (is_in(single)) {
      const ValueId index = layer.constant(Tensor::of<int64_t>({1}, {begin[entry]}));
      x = onnx_op(layer, "Gather", {x, index}, {{"axis", axis++}});
    } else {
      x = python_slice(layer, x, axis, is_in(open_begin) ? (forward ? 0 : kLast) : begin[entry],
                       is_in(open_end) ? (forward ? kLast : kFirst) : end[entry], strides[entry]);
      keep_axes(1);
    }
  }
  keep_axes(layer.rank(x) - axis);
  return {layer.reshape(x, shape)};
}

Values slice(Layer& layer) {
  ValueId x = layer.input(0);
  const Shape shape = layer.shape(x);
  const Integers begin = list_input(layer, 1, "begin");
  const Integers size = list_input(layer, 2, "size");
  check_count("begin", begin, shape.size());
  check_count("size", size, shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (begin[axis] < 0) fail("the slice begins at {}, expected 0 or more", begin[axis]);
    x = layer.slice(x,
                    {axis, begin[axis], size[axis] == -1 ? shape[axis] - begin[axis] : size[axis]});
  }
  return {x};
}

// One of the sizes may be -1, for the rest.
Values parts_of(Layer& layer, ValueId x, int axis, Integers sizes) {
  const int64_t whole = layer.shape(x)[axis];
  check_count("size_splits", sizes, layer.output_count());
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    const auto take = [&](int64_t left, int64_t size) {
      return left - std::clamp<int64_t>(size, 0, left);
    };
    *rest = std::accumulate(sizes.begin(), sizes.end(), whole, take);
  }
  const Node split{.outputs = Names(sizes.size()),
                   .attributes = {{"axis", axis}, {"split", sizes}}};
  return layer.apply(onnx::rules().at("Split"), split, {x});
}

Values split(Layer& layer) {
  const ValueId x = layer.input(1);
  const int axis = resolve_axis(integer_input(layer, 0, "split_dim"), layer.rank(x));
  const auto count = layer.required<int64_t>("num_split");
  return parts_of(layer, x, axis, Integers(count, layer.shape(x)[axis] / count));
}

Values split_by_sizes(Layer& layer) {
  layer.required<int64_t>("num_split");
  const ValueId x = layer.input(0);
  return parts_of(layer, x, resolve_axis(integer_input(layer, 2, "split_dim"), layer.rank(x)),
                  list_input(layer, 1, "size_splits"));
}

Values unpack(Layer& layer) {
  const ValueId x = layer.input(0);
  const int axis = layer.axis(0, x);
  Values parts = parts_of(layer, x, axis, Integers(layer.required<int64_t>("num"), 1));
  for (ValueId& part : parts) part = onnx_op(layer, "Squeeze", {part}, {{"axes", Integers{axis}}});
  return parts;
}

Values gather(Layer& layer) {
  if (layer.flag("batch_dims")) fail("attribute 'batch_dims' is not supported");
  const int64_t axis = layer.optional_input(2) == kAbsent ? 0 : integer_input(layer, 2, "axis");
  return {onnx_op(layer, "Gather", {layer.input(0), layer.input(1)}, {{"axis", axis}})};
}

Values reverse(Layer& layer) {
  ValueId x = layer.input(0);
  for (const int axis : dataflow::resolve_axes(list_input(layer, 1, "axis"), layer.rank(x))) {
    x = python_slice(layer, x, axis, kLast, kFirst, -1);
  }
  return {x};
}

}  // namespace

Rules indexing_rules() {
  return {
      {"Gather", gather},
      {"GatherV2", gather},
      {"ReverseV2", reverse},
      {"Slice", slice},
      {"Split", split},
      {"SplitV", split_by_sizes},
      {"StridedSlice", strided_slice},
      {"Unpack", unpack},
  };
}

}  // namespace lamina::tensorflow
