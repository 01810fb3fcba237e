// Choosing the best elements and boxes, and pooling regions.
#include "formats/onnx/rules/rules.h"
#include "formats/take_along.h"

namespace lamina::onnx {
namespace {

using Operator = Binary::Kind;

int64_t one_integer(Layer& layer, ValueId value, std::string_view role) {
  const Integers values = layer.integers(value, role);
  check_count(role, values, 1);
  return values[0];
}

Values top_k(Layer& layer) {
  layer.pass_over({"sorted"});
  const ValueId x = layer.input(0);
  const int64_t count =
      layer.opset() < 10 ? layer.required<int64_t>("k") : one_integer(layer, layer.input(1), "K");
  const TopK op{layer.axis(-1, x), count, layer.integer("largest", 1) != 0};
  const ValueId indices = layer.add(op, {x});
  return {take_along(layer, x, indices, op.axis), indices};
}

Rule best_index(bool largest) {
  return [largest](Layer& layer) -> Values {
    const ValueId x = layer.input(0);
    const TopK op{layer.axis(0, x), 1, largest};
    const int64_t size = layer.shape(x)[op.axis];
    const bool from_end = layer.flag("select_last_index");
    ValueId index = layer.add(op, {from_end ? layer.slice(x, {op.axis, size - 1, size, -1}) : x});
    if (from_end) {
      const ValueId last = layer.constant(Tensor::of<int64_t>({}, {size - 1}));
      index = layer.binary(Operator::subtract, last, index);
    }
    Shape shape = layer.shape(index);
    if (layer.integer("keepdims", 1) == 0) shape.erase(shape.begin() + op.axis);
    return {layer.reshape(index, shape)};
  };
}

ValueId corners_of_centred(Layer& layer, ValueId boxes) {
  const Shape shape = layer.shape(boxes);
  if (shape.size() != 3 || shape[2] != 4) {
    fail("the boxes have shape {}, expected images x boxes x 4", to_string(shape));
  }
  const ValueId centres = layer.slice(boxes, {2, 0, 2});
  const ValueId halves = layer.scale(layer.slice(boxes, {2, 2, 2}), 0.5);
  return layer.add(Concat{2}, {layer.binary(Operator::subtract, centres, halves),
                               layer.binary(Operator::add, centres, halves)});
}

Values non_max_suppression(Layer& layer) {
  Suppression rule{.max_kept = 0};
  if (const ValueId most = layer.optional_input(2); most != kAbsent) {
    rule.max_kept = std::max<int64_t>(one_integer(layer, most, "max_output_boxes_per_class"), 0);
  }
  if (const ValueId overlap = layer.optional_input(3); overlap != kAbsent) {
    rule.max_overlap = static_cast<float>(layer.number(overlap, "iou_threshold"));
  }
  if (const ValueId score = layer.optional_input(4); score != kAbsent) {
    rule.min_score = static_cast<float>(layer.number(score, "score_threshold"));
  }
  const ValueId boxes =
      layer.flag("center_point_box") ? corners_of_centred(layer, layer.input(0)) : layer.input(0);
  return {layer.add(NonMaxSuppression{rule}, {boxes, layer.input(1)})};
}

Values max_roi_pool(Layer& layer) {
  const auto size = layer.required<Integers>("pooled_shape");
  check_count("pooled_shape", size, 2);
  const RoiPool pool{{size[0], size[1]}, layer.real("spatial_scale", 1)};
  return {layer.add(pool, {layer.input(0), layer.input(1)})};
}

Values roi_align(Layer& layer) {
  layer.choice<bool>("mode", {{"avg", true}});
  const bool half_pixel = layer.opset() >= 16 &&
                          layer.choice<bool>("coordinate_transformation_mode",
                                             {{"half_pixel", true}, {"output_half_pixel", false}});
  const RoiAlign align{{layer.integer("output_height", 1), layer.integer("output_width", 1)},
                       layer.real("spatial_scale", 1),
                       layer.integer("sampling_ratio", 0),
                       half_pixel};
  const ValueId images = layer.cast(layer.input(2), DType::f32);
  const ValueId column = layer.reshape(images, {element_count(layer.shape(images)), 1});
  return {layer.add(align, {layer.input(0), layer.add(Concat{1}, {column, layer.input(1)})})};
}

}  // namespace

Rules detection_rules() {
  return {
      {"ArgMax", best_index(true)}, {"ArgMin", best_index(false)},
      {"MaxRoiPool", max_roi_pool}, {"NonMaxSuppression", non_max_suppression},
      {"RoiAlign", roi_align},      {"TopK", top_k},
  };
}

}  // namespace lamina::onnx
