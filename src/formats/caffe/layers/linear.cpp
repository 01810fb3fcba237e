// Convolution, pooling and the inner product.
#include "core/math.h"
#include "formats/caffe/layers/rules.h"
#include "formats/take_along.h"

namespace lamina::caffe {
namespace {

using Numbers = google::protobuf::RepeatedField<uint32_t>;

// A setting that is given once, once for each axis, or by its _h and _w forms.
Pair read_pair(std::string_view name, const Numbers& values, int64_t fallback,
               std::optional<Pair> named = {}) {
  if (named && !values.empty()) fail("{} is given both plainly and by its _h and _w forms", name);
  if (values.size() > 2) fail("{} has {} values, expected 1 or 2", name, values.size());
  if (values.empty()) return named.value_or(Pair{fallback, fallback});
  return {values[0], values[values.size() - 1]};
}

template <class Settings>
Window read_window(const Settings& given, int64_t default_kernel) {
  const auto named = [](bool present, int64_t height, int64_t width) {
    return present ? std::optional(Pair{height, width}) : std::nullopt;
  };
  Window window;
  window.kernel = read_pair(
      "kernel_size", given.kernel_size(), default_kernel,
      named(given.has_kernel_h() || given.has_kernel_w(), given.kernel_h(), given.kernel_w()));
  window.strides = read_pair(
      "stride", given.stride(), 1,
      named(given.has_stride_h() || given.has_stride_w(), given.stride_h(), given.stride_w()));
  window.pad_begin = window.pad_end =
      read_pair("pad", given.pad(), 0,
                named(given.has_pad_h() || given.has_pad_w(), given.pad_h(), given.pad_w()));
  window.check();
  return window;
}

int64_t output_count(uint32_t num_output) {
  if (num_output == 0) fail("num_output is missing or 0, expected at least 1");
  return num_output;
}

Window convolution_window(const Context& layer) {
  const schema::Convolution& given = layer.spec.convolution_param();
  if (layer.axis(given.axis()) != 1) fail("the axis is {}, expected 1", given.axis());
  Window window = read_window(given, 0);
  window.dilations = read_pair("dilation", given.dilation(), 1);
  window.check();
  return window;
}

Tops convolve(const Context& layer, int64_t groups, bool transposed = false) {
  const schema::Convolution& given = layer.spec.convolution_param();
  const int64_t channels = layer.picture_shape()[1];
  const int64_t outputs = output_count(given.num_output());
  if (groups < 1 || channels % groups != 0 || outputs % groups != 0) {
    fail("{} groups do not divide {} input and {} output channels", groups, channels, outputs);
  }
  const Window window = convolution_window(layer);
  const Shape shape{transposed ? channels : outputs, (transposed ? outputs : channels) / groups,
                    window.kernel[0], window.kernel[1]};
  // Each output of a deconvolution sees only the taps that its strides put there.
  const int64_t phases = transposed ? window.strides[0] * window.strides[1] : 1;
  std::vector<ValueId> inputs{
      kAbsent, layer.weights(shape, ceil_div(element_count(shape) / outputs, phases))};
  if (given.bias_term()) inputs.push_back(layer.blob({outputs}, kNearZero));
  const Op op = transposed ? Op{ConvTranspose{window, groups}} : Conv{window, groups};
  Tops tops;
  for (const ValueId bottom : layer.bottoms) {
    inputs[kData] = bottom;
    tops.push_back(layer.graph.add(op, inputs));
  }
  return tops;
}

Tops deconvolution(const Context& layer) {
  return convolve(layer, layer.spec.convolution_param().group(), true);
}

// Gives each channel one new channel for each tap of the window.
Tops im2col(const Context& layer) {
  const Shape x = layer.picture_shape();
  const Window window = convolution_window(layer);
  const Shape pads{0, 0, window.pad_begin[0], window.pad_begin[1]};
  ValueId cells = layer.graph.add(Pad{pads, pads}, {layer.x()});
  Pair size{};
  for (const int axis : {1, 0}) {
    size[axis] = window.output_size(axis, x[2 + axis]);
    const Tensor places = offset_table({window.kernel[axis], size[axis]},
                                       {window.dilations[axis], window.strides[axis]});
    cells = layer.graph.add(Gather{2 + axis}, {cells, layer.graph.constant(places)});
  }
  return {layer.graph.reshape(layer.graph.add(Transpose{{0, 1, 2, 4, 3, 5}}, {cells}),
                              {x[0], x[1] * window.taps(), size[0], size[1]})};
}

Tops convolution(const Context& layer) {
  return convolve(layer, layer.spec.convolution_param().group());
}

Tops depthwise_convolution(const Context& layer) {
  return convolve(layer, layer.picture_shape()[1]);
}

bool rounds_up(const schema::Pooling& given) {
  const bool by_round_mode = given.round_mode() == schema::Pooling::CEIL;
  if (given.has_round_mode() && given.has_ceil_mode() && by_round_mode != given.ceil_mode()) {
    fail("round_mode and ceil_mode contradict each other");
  }
  return by_round_mode && given.ceil_mode();
}

// How far past the padding the last window reaches when the output size is rounded up.
int64_t overhang(const Window& window, int axis, int64_t size) {
  const int64_t stride = window.strides[axis];
  const int64_t pad = window.pad_begin[axis];
  const int64_t slack = size + 2 * pad - window.kernel[axis];
  if (slack <= -stride) return 0;  // no window fits, which the op reports
  const int64_t extra = (stride - slack % stride) % stride;
  // A last window that starts past the input is dropped, but only if either axis is padded.
  return window.is_padded() && slack + extra >= size + pad ? 0 : extra;
}

ValueId pool_over(const Context& layer, schema::Pooling::Method method, const Window& window,
                  bool round_up) {
  if (method == schema::Pooling::STOCHASTIC) fail("STOCHASTIC pooling is not supported");
  const bool is_max = method == schema::Pooling::MAX;
  const Shape shape = layer.picture_shape();
  const Pair size{shape[2], shape[3]};
  if (window.kernel == size && !window.is_padded()) {
    const Reduce reduce{is_max ? Reduce::Kind::max : Reduce::Kind::mean, {2, 3}};
    return layer.graph.add(reduce, {layer.x()});
  }
  Pool pool{.kind = is_max ? Pool::Kind::max : Pool::Kind::average,
            .window = window,
            .count_padding = !is_max};
  for (const int axis : {0, 1}) {
    if (window.pad_begin[axis] >= window.kernel[axis]) {
      fail("the padding is {}, expected less than the kernel size, {}", window.pad_begin[axis],
           window.kernel[axis]);
    }
    if (round_up) pool.overhang[axis] = overhang(window, axis, size[axis]);
  }
  return layer.graph.add(pool, {layer.x()});
}

Tops pooling(const Context& layer) {
  const schema::Pooling& given = layer.spec.pooling_param();
  const Shape shape = layer.picture_shape();
  Window window = read_window(given, given.global_pooling() ? 1 : 0);
  if (given.global_pooling()) {
    if (window != Window{}) fail("global pooling takes no kernel size, stride or padding");
    window.kernel = {shape[2], shape[3]};
  }
  return {pool_over(layer, given.pool(), window, rounds_up(given))};
}

// Pools into 1, 2, 4 and so on bins a side, and lists all the results.
Tops spatial_pyramid(const Context& layer) {
  constexpr uint32_t kMaxHeight = 16;
  const schema::Spp& given = layer.spec.spp_param();
  if (given.pyramid_height() < 1 || given.pyramid_height() > kMaxHeight) {
    fail("pyramid_height is {}, expected 1 to {}", given.pyramid_height(), kMaxHeight);
  }
  const Shape x = layer.picture_shape();
  Tops levels;
  for (int64_t bins = 1; levels.size() < given.pyramid_height(); bins *= 2) {
    Window window;
    for (const int axis : {0, 1}) {
      window.kernel[axis] = window.strides[axis] = ceil_div(x[2 + axis], bins);
      window.pad_begin[axis] = (window.kernel[axis] * bins - x[2 + axis] + 1) / 2;
    }
    window.pad_end = window.pad_begin;
    const ValueId level = pool_over(layer, given.pool(), window, true);
    if (given.pyramid_height() == 1) return {level};
    levels.push_back(
        layer.graph.reshape(level, {x[0], element_count(layer.graph.shape(level)) / x[0]}));
  }
  return {layer.graph.add(Concat{1}, levels)};
}

Tops inner_product(const Context& layer) {
  const schema::InnerProduct& given = layer.spec.inner_product_param();
  const int64_t outputs = output_count(given.num_output());
  const int axis = layer.axis(given.axis());
  const int64_t features = layer.count(axis, layer.rank());
  Shape rows = layer.dims(0, axis);
  rows.push_back(features);

  std::vector<ValueId> inputs{layer.graph.reshape(layer.x(), rows)};
  inputs.push_back(
      given.transpose()
          ? layer.graph.add(Transpose{{1, 0}}, {layer.weights({features, outputs}, features)})
          : layer.weights({outputs, features}, features));
  if (given.bias_term()) inputs.push_back(layer.blob({outputs}, kNearZero));
  return {layer.graph.add(Dense{}, inputs)};
}

}  // namespace

std::span<const Rule> linear_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"Convolution", convolution, 1, Rule::kMany},
      {"ConvolutionDepthwise", depthwise_convolution},
      {"Deconvolution", deconvolution, 1, Rule::kMany},
      {"DepthwiseConvolution", convolution},
      {"Im2col", im2col},
      {"InnerProduct", inner_product},
      {"Pooling", pooling},
      {"SPP", spatial_pyramid},
  });
  return kRules;
}

}  // namespace lamina::caffe
