// Convolutions, pools and matrix products.
#include <sstream>

#include "formats/tensorflow/rules/rules.h"

namespace lamina::tensorflow {
namespace {

// "BLOCKS" is ours: see `restore_dilations`.
enum class Padding : uint8_t { valid, same, given, blocks };

void take_given_padding(Layer& layer, const Format& format, Window& window) {
  const auto pads = layer.required<Integers>("explicit_paddings");
  check_count("explicit_paddings", pads, 8);
  window.pad_begin = format.spatial({pads[0], pads[2], pads[4], pads[6]});
  window.pad_end = format.spatial({pads[1], pads[3], pads[5], pads[7]});
  const size_t channels = format.is_channels_last() ? 6 : 2;
  if (pads[0] != 0 || pads[1] != 0 || pads[channels] != 0 || pads[channels + 1] != 0) {
    fail("'explicit_paddings' pads the batch or the channels");
  }
}

// What is cropped afterwards need not be computed. Padding comes out negative if it is more than
// was added.
void take_blocks(Layer& layer, Window& window) {
  const Integers block = list_input(layer, 2, "block_shape");
  check_count("block_shape", block, 2);
  const auto [pad_begin, pad_end] = columns_input(layer, 3, "paddings", 2);
  const auto [crop_begin, crop_end] = columns_input(layer, 4, "crops", 2);
  for (const int axis : {0, 1}) {
    window.dilations[axis] = block[axis];
    window.pad_begin[axis] = pad_begin[axis] - crop_begin[axis];
    window.pad_end[axis] = pad_end[axis] - crop_end[axis];
  }
}

// `size` is that of the picture over which the window slides.
Window window_of(Layer& layer, const Format& format, Pair kernel, Pair size) {
  Window window{kernel, format.spatial_attribute("strides"), format.spatial_attribute("dilations")};
  window.check();
  layer.pass_over({"explicit_paddings"});
  switch (layer.choice<Padding>("padding", {{"VALID", Padding::valid},
                                            {"SAME", Padding::same},
                                            {"EXPLICIT", Padding::given},
                                            {"BLOCKS", Padding::blocks}})) {
    case Padding::valid: break;
    case Padding::same:
      for (const int axis : {0, 1}) dataflow::pad_to_same(window, axis, size[axis], true);
      break;
    case Padding::given:
      take_given_padding(layer, format, window);
      window.check();
      break;
    case Padding::blocks: take_blocks(layer, window); break;
  }
  return window;
}

Pair size_of_picture(const Layer& layer, ValueId nchw) {
  const Shape shape = layer.shape(nchw);
  return {shape[2], shape[3]};
}

ValueId crop_negative_padding(Layer& layer, ValueId x, Window& window) {
  for (const int axis : {0, 1}) {
    const int64_t first = std::max<int64_t>(-window.pad_begin[axis], 0);
    const int64_t last = std::max<int64_t>(-window.pad_end[axis], 0);
    x = layer.slice(x, {2 + axis, first, layer.shape(x)[2 + axis] - first - last});
    window.pad_begin[axis] += first;
    window.pad_end[axis] += last;
  }
  return x;
}

Shape filter_shape(const Layer& layer, ValueId filter) {
  Shape shape = layer.shape(filter);
  if (shape.size() != 4 || element_count(shape) == 0) {
    fail("the filter has shape {}, expected height, width and two counts of channels",
         to_string(shape));
  }
  return shape;
}

// [height, width, a, b] becomes [b, a, height, width].
ValueId channels_before_taps(Layer& layer, ValueId filter) {
  return layer.add(Transpose{{3, 2, 0, 1}}, {filter});
}

// A filter with fewer channels than the input makes groups.
ValueId convolve(Layer& layer, ValueId data, ValueId filter) {
  const Format format(layer);
  layer.choice<bool>("filter_format", {{"HWIO", true}});
  ValueId x = format.to_picture(data);
  const Shape taps = filter_shape(layer, filter);
  const int64_t channels = layer.shape(x)[1];
  if (channels % taps[2] != 0) {
    fail("the input {} has {} channels, but the filter takes {}", to_string(layer.shape(data)),
         channels, taps[2]);
  }
  Conv conv{window_of(layer, format, {taps[0], taps[1]}, size_of_picture(layer, x)),
            channels / taps[2]};
  x = crop_negative_padding(layer, x, conv.window);
  return format.from_picture(layer.add(conv, {x, channels_before_taps(layer, filter)}));
}

Values convolution(Layer& layer) { return {convolve(layer, layer.input(0), layer.input(1))}; }

Values depthwise_convolution(Layer& layer) {
  const ValueId x = layer.input(0);
  const Shape taps = filter_shape(layer, layer.input(1));
  const int axis = Format(layer).is_channels_last() ? 3 : 1;
  if (layer.rank(x) == 4 && layer.shape(x)[axis] != taps[2]) {
    fail("the input is {}, but the filter takes {} channels", to_string(layer.shape(x)), taps[2]);
  }
  return {
      convolve(layer, x, layer.reshape(layer.input(1), {taps[0], taps[1], 1, taps[2] * taps[3]}))};
}

Values padded_convolution(Layer& layer) {
  return {convolve(layer, mirror_pad(layer, layer.input(0), 1), layer.input(2))};
}

Values resized_convolution(Layer& layer) {
  const Format format(layer);
  const ValueId x = format.from_picture(resize_bilinear(layer, format.to_picture(layer.input(0)),
                                                        layer.flag("resize_align_corners")));
  return {convolve(layer, mirror_pad(layer, x, 2), layer.input(3))};
}

Values transposed_convolution(Layer& layer) {
  const Format format(layer);
  const Integers sizes = list_input(layer, 0, "input_sizes");
  if (sizes.size() != 2) check_count("input_sizes", sizes, 4);
  const Pair size = sizes.size() == 2 ? Pair{sizes[0], sizes[1]} : format.spatial(sizes);
  element_count({size[0], size[1]});
  const Shape taps = filter_shape(layer, layer.input(1));
  const ValueId x = format.to_picture(layer.input(2));
  const Pair given = size_of_picture(layer, x);
  ConvTranspose op{window_of(layer, format, {taps[0], taps[1]}, size)};
  if (sizes.size() == 4) op.groups = sizes[format.is_channels_last() ? 3 : 1] / taps[2];
  const Window& window = op.window;
  window.check();
  for (const int axis : {0, 1}) {
    if (window.output_size(axis, size[axis]) != given[axis]) {
      fail("an output of {}x{} does not suit an input of {}x{}", size[0], size[1], given[0],
           given[1]);
    }
    const int64_t padded = size[axis] + window.pad_begin[axis] + window.pad_end[axis];
    op.output_padding[axis] = (padded - window.extent(axis)) % window.strides[axis];
  }
  return {format.from_picture(layer.add(op, {x, channels_before_taps(layer, layer.input(1))}))};
}

Rule pool(Pool::Kind kind) {
  return [kind](Layer& layer) -> Values {
    const Format format(layer);
    const ValueId x = format.to_picture(layer.input(0));
    const Window window =
        window_of(layer, format, format.spatial_attribute("ksize"), size_of_picture(layer, x));
    return {format.from_picture(layer.add(Pool{kind, window}, {x}))};
  };
}

Rule product(std::string_view transpose_a, std::string_view transpose_b) {
  return [=](Layer& layer) -> Values {
    const auto operand = [&](size_t index, std::string_view flag) {
      const ValueId x = layer.input(index);
      std::vector<int> order = dataflow::axes_from(0, layer.rank(x));
      if (order.size() < 2)
        fail("input {} has shape {}, expected matrices", index, to_string(layer.shape(x)));
      std::swap(order.back(), order[order.size() - 2]);
      return layer.flag(flag) ? layer.add(Transpose{order}, {x}) : x;
    };
    const ValueId a = operand(0, transpose_a);
    const ValueId b = layer.input(1);
    if (layer.rank(b) != 2 || !layer.is_constant(b)) {
      return {layer.add(MatMul{}, {a, operand(1, transpose_b)})};
    }
    return {
        layer.add(Dense{}, {a, layer.flag(transpose_b) ? b : layer.add(Transpose{{1, 0}}, {b})})};
  };
}

// The ops that TensorFlow's own optimiser appended. They take their operands from input 2 on.
Rule fused(Rule first) {
  static const std::map<std::string, int> kOperands{
      {"Add", 1},       {"BiasAdd", 1}, {"Elu", 0},   {"FusedBatchNorm", 4},
      {"LeakyRelu", 0}, {"Relu", 0},    {"Relu6", 0}, {"Sigmoid", 0},
      {"Tanh", 0}};
  return [first = std::move(first)](Layer& layer) -> Values {
    ValueId y = first(layer).front();
    const std::string format = layer.find<std::string>("data_format").value_or("NHWC");
    const std::map<std::string, Attributes> attributes{
        {"BiasAdd", {{"data_format", format}}},
        {"FusedBatchNorm",
         {{"data_format", format}, {"epsilon", layer.real("epsilon", 1e-4F)}, {"is_training", 0}}},
        {"LeakyRelu", {{"alpha", layer.real("leakyrelu_alpha", 0.2F)}}}};
    std::istringstream ops(layer.required<std::string>("fused_ops"));
    size_t next = 2;
    for (Node node; std::getline(ops, node.op, ',');) {
      if (!kOperands.contains(node.op)) fail("the fused op '{}' is not supported", node.op);
      Values inputs{y};
      while (std::ssize(inputs) <= kOperands.at(node.op)) inputs.push_back(layer.input(next++));
      node.attributes = attributes.contains(node.op) ? attributes.at(node.op) : Attributes{};
      y = layer.apply(rules().at(node.op), node, inputs).front();
    }
    return {y};
  };
}

}  // namespace

Rules linear_rules() {
  const Rule matmul = product("transpose_a", "transpose_b");
  const Rule batch_matmul = product("adj_x", "adj_y");
  return {
      {"AvgPool", pool(Pool::Kind::average)},
      {"BatchMatMul", batch_matmul},
      {"BatchMatMulV2", batch_matmul},
      {"Conv2D", convolution},
      {"Conv2DBackpropInput", transposed_convolution},
      {"DepthwiseConv2dNative", depthwise_convolution},
      {"FusedPadConv2D", padded_convolution},
      {"FusedResizeAndPadConv2D", resized_convolution},
      {"MatMul", matmul},
      {"MaxPool", pool(Pool::Kind::max)},
      {"_FusedConv2D", fused(convolution)},
      {"_FusedDepthwiseConv2dNative", fused(depthwise_convolution)},
      {"_FusedMatMul", fused(matmul)},
  };
}

}  // namespace lamina::tensorflow
