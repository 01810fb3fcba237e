// Ops that normalise, resize or rearrange a picture. Each function takes NCHW and gives NCHW.
#include <cmath>

#include "formats/tensorflow/rules/rules.h"

namespace lamina::tensorflow {
namespace {

Rule on_picture(std::function<ValueId(Layer&, ValueId)> function) {
  return [function = std::move(function)](Layer& layer) -> Values {
    const Format format(layer);
    return {format.from_picture(function(layer, format.to_picture(layer.input(0))))};
  };
}

ValueId for_each_channel(Layer& layer, ValueId x, double value) {
  return layer.add(Broadcast{{layer.shape(x)[1]}}, {layer.scalar(value, DType::f32)});
}

// In training the statistics are the batch's own, and the stored ones are usually empty.
ValueId fused_batch_norm(Layer& layer, ValueId x) {
  const bool by_batch = layer.integer("is_training", 1) != 0;
  const auto statistic = [&](size_t index) {
    const ValueId stored = layer.input(index);
    return by_batch ? for_each_channel(layer, x, 1) : stored;
  };
  return onnx_op(layer, "BatchNormalization",
                 {x, layer.input(1), layer.input(2), statistic(3), statistic(4)},
                 {{"epsilon", layer.real("epsilon", 1e-4F)}, {"training_mode", int64_t{by_batch}}});
}

ValueId global_batch_norm(Layer& layer, ValueId x) {
  ValueId gamma = layer.input(4);
  if (layer.required<int64_t>("scale_after_normalization") == 0) {
    gamma = for_each_channel(layer, x, 1);
  }
  return onnx_op(layer, "BatchNormalization",
                 {x, gamma, layer.input(3), layer.input(1), layer.input(2)},
                 {{"epsilon", layer.required<float>("variance_epsilon")}});
}

ValueId local_response(Layer& layer, ValueId x) {
  const int64_t radius = layer.integer("depth_radius", 5);
  const Lrn lrn{element_count({2, radius}) + 1, layer.real("alpha", 1), layer.real("beta", 0.5F),
                layer.real("bias", 1)};
  return layer.add(lrn, {x});
}

Rule blocks(const char* op) {
  return on_picture([op](Layer& layer, ValueId x) {
    return onnx_op(layer, op, {x}, {{"blocksize", layer.required<int64_t>("block_size")}});
  });
}

// Input 1 holds the new height and width.
Resize resize_of(Layer& layer, ValueId x, bool align_corners, bool centred) {
  const Integers size = list_input(layer, 1, "size");
  check_count("size", size, 2);
  if (align_corners && centred) fail("it has both align_corners and half_pixel_centers");
  Resize resize{.size = {size[0], size[1]}};
  for (const int axis : {0, 1}) {
    const int ends = align_corners && size[axis] > 1 ? 1 : 0;
    resize.scale[axis] = static_cast<double>(layer.shape(x)[2 + axis] - ends) /
                         static_cast<double>(size[axis] - ends);
    if (centred) resize.offset[axis] = (resize.scale[axis] - 1) / 2;
  }
  return resize;
}

// TensorFlow finds the nearest cell in float32, which now and then is not the exact one.
Integers nearest_cells(const Resize& resize, int axis, int64_t input_size, bool centred) {
  constexpr int64_t kMaxSize = 1 << 20;
  if (resize.size[axis] < 1 || resize.size[axis] > kMaxSize || input_size < 1) {
    fail("cannot resize {} cells to {}", input_size, resize.size[axis]);
  }
  Integers cells(resize.size[axis]);
  for (size_t index = 0; index < cells.size(); ++index) {
    const float position =
        (static_cast<float>(index) + (centred ? 0.5F : 0)) * static_cast<float>(resize.scale[axis]);
    const float cell =
        resize.mode == Resize::Mode::floor ? std::floor(position) : std::round(position);
    cells[index] = std::min(static_cast<int64_t>(cell), input_size - 1);
  }
  return cells;
}

ValueId resize_nearest(Layer& layer, ValueId x) {
  const bool align_corners = layer.flag("align_corners");
  const bool centred = layer.flag("half_pixel_centers");
  Resize resize = resize_of(layer, x, align_corners, centred);
  resize.mode = align_corners ? Resize::Mode::round_half_up : Resize::Mode::floor;
  std::array<Integers, 2> cells;
  bool is_exact = layer.dtype(x) == DType::f32;
  for (const int axis : {0, 1}) {
    const int64_t input_size = layer.shape(x)[2 + axis];
    if (centred) resize.offset[axis] += 0.5;
    cells[axis] = nearest_cells(resize, axis, input_size, centred);
    for (int64_t index = 0; index < resize.size[axis]; ++index) {
      is_exact = is_exact && resize.sample(axis, index, input_size).low == cells[axis][index];
    }
  }
  if (is_exact) return layer.add(resize, {x});
  for (const int axis : {0, 1}) {
    x = layer.add(Gather{2 + axis},
                  {x, layer.constant(Tensor::of({resize.size[axis]}, cells[axis]))});
  }
  return x;
}

}  // namespace

ValueId resize_bilinear(Layer& layer, ValueId nchw, bool align_corners) {
  const Resize resize = resize_of(layer, nchw, align_corners, layer.flag("half_pixel_centers"));
  return layer.add(resize, {layer.cast(nchw, DType::f32)});
}

Rules picture_rules() {
  return {
      {"BatchNormWithGlobalNormalization", on_picture(global_batch_norm)},
      {"DepthToSpace", blocks("DepthToSpace")},
      {"FusedBatchNorm", on_picture(fused_batch_norm)},
      {"FusedBatchNormV2", on_picture(fused_batch_norm)},
      {"FusedBatchNormV3", on_picture(fused_batch_norm)},
      {"LRN", on_picture(local_response)},
      {"ResizeBilinear", on_picture([](Layer& layer, ValueId x) {
         return resize_bilinear(layer, x, layer.flag("align_corners"));
       })},
      {"ResizeNearestNeighbor", on_picture(resize_nearest)},
      {"SpaceToDepth", blocks("SpaceToDepth")},
  };
}

}  // namespace lamina::tensorflow
