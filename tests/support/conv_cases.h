#pragma once

#include "support/tasks.h"

namespace lamina::testing {

// Draws convolutions and dense layers with shapes, attributes and layouts from all that the seam
// allows. It knows nothing of the back end that runs them.
class ConvCases {
 public:
  explicit ConvCases(uint32_t seed) : random_(seed) {}

  TaskCase conv() {
    const int64_t groups = pick({1, 1, 1, 1, 2, 3, 8});
    const int64_t most = groups > 1 ? 18 : 70;
    return convolution(window(), groups, groups * pick({3, between(1, most), between(1, most)}),
                       groups * between(1, most), 15);
  }

  // More channels than one chunk of a sum holds.
  TaskCase deep_conv() {
    const int64_t taps = pick({1, 3});
    return convolution({{taps, taps}}, 1, between(390, 900), between(1, 40), 5);
  }

  TaskCase depthwise() {
    const int64_t channels = between(2, 70);
    return convolution(window(), channels, channels, channels, 24);
  }

  TaskCase split_conv() {
    SplitConv op{{.strides = pick<Pair>({{1, 1}, {2, 2}})}};
    int64_t filters = 0;
    for (int64_t part = between(2, 4); part > 0; --part) {
      op.parts.push_back({pick({16, between(1, 50)}), activation()});
      filters += op.parts.back().channels;
    }
    const Tensor x = activations({between(1, 2), between(1, 90), between(1, 9), between(1, 9)});
    TaskCase test(op);
    test.input(x, pixels(x.type())).constant(weights({filters, x.shape()[1], 1, 1}));
    test.constant(tensor({filters}));
    for (const TensorType& type : test.output_types()) test.output(pixels(type));
    return test;
  }

  TaskCase dense() {
    const Tensor x =
        activations({between(1, 3), between(1, 7), pick({between(1, 99), between(700, 1700)})});
    TaskCase test(Dense{activation()});
    test.input(x).constant(weights({between(1, 70), x.shape()[2]}));
    return with_epilogue(test, dense_view);
  }

  // The gradient of a Conv's weights.
  TaskCase weight_gradient(const TaskCase& forward) {
    const Conv& conv = std::get<Conv>(forward.task.op);
    const Tensor& x = *forward.tensors[kData];
    const Tensor dy = activations(forward.output_types()[0].shape);
    TaskCase test(WeightGradient{conv.window, conv.groups});
    test.input(x, pixels(x.type())).input(dy, pixels(dy.type()));
    test.misalignment = forward.misalignment;
    return test.output(dense_view(test.output_types()[0]));
  }

  // A case with weights and bias that come at run time, in any order in memory.
  TaskCase with_variable_weights(TaskCase test) {
    View view = test.task.input(kWeights)->view;
    if (between(0, 1) == 0) {  // as a data gradient sees them: transposed, and flipped
      view.strides[0] = view.strides[1];
      view.strides[1] *= view.shape[0];
      for (int axis = 2; axis < view.rank(); ++axis) view.strides[axis] *= -1;
    }
    const int64_t spacing = pick({1, 1, 2});
    for (int64_t& stride : view.strides) stride *= spacing;
    test.task.inputs[kWeights] = Operand{view};
    if (test.task.input(kBias) != nullptr) test.task.inputs[kBias]->constant.reset();
    return test;
  }

  // A Conv's case on bytes, with any types of residual and output.
  TaskCase quantized(const TaskCase& real) {
    const Conv& conv = std::get<Conv>(real.task.op);
    const auto steps = [&](float scale) {
      return Quantization{scale, static_cast<int32_t>(pick({0, 128, between(0, 255)}))};
    };
    const auto as = [](const View& view, DType dtype) {
      return View{{dtype, view.shape}, view.strides};
    };
    // Scales in simple ratios would put many sums right between two steps.
    QuantizedConv op{conv.window, conv.groups, conv.activation, steps(0.01F), steps(0.02137F)};
    if (between(0, 3) > 0) op.output = steps(0.03071F);
    if (op.output && op.activation.kind != Activation::Kind::clip) op.activation = {};
    const Operand* residual = real.task.input(kResidual);
    if (residual != nullptr && between(0, 1) == 0) op.before_residual = steps(0.02493F);

    TaskCase test(op);
    const Shape& filters = real.tensors[kWeights]->shape();
    test.input(integers<uint8_t>(real.tensors[kData]->shape(), 0, 255),
               as(real.task.input(kData)->view, DType::u8));
    test.constant(integers<int8_t>(filters, -127, 127));
    real.tensors[kBias] ? test.constant(*real.tensors[kBias]) : test.absent();
    if (residual == nullptr) {
      test.absent();
    } else if (between(0, 3) == 0) {
      test.input(*real.tensors[kResidual], residual->view);
    } else {
      test.input(integers<uint8_t>(residual->view.shape, 0, 255), as(residual->view, DType::u8));
    }
    std::vector<float> scales(filters[0]);
    const float size = std::sqrt(static_cast<float>(filters[1] * conv.window.taps()));
    for (float& scale : scales) scale = static_cast<float>(between(50, 150)) * 1e-4F / size;
    test.constant(Tensor::of({filters[0]}, scales));
    test.misalignment = real.misalignment;
    return test.output(as(real.task.outputs[0], test.output_types()[0].dtype));
  }

  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }

 private:
  template <class T = int64_t>
  T pick(std::initializer_list<std::type_identity_t<T>> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

  template <class T>
  Tensor integers(const Shape& shape, int64_t low, int64_t high) {
    std::vector<T> values(element_count(shape));
    for (T& value : values) value = static_cast<T>(between(low, high));
    return Tensor::of(shape, values);
  }
  Tensor tensor(const Shape& shape) { return random_tensor(shape, random_); }
  // Half the time it is like a ReLU's output: many channels are zero over stretches of pixels.
  Tensor activations(const Shape& shape) {
    Tensor x = tensor(shape);
    const int64_t stretch = pick({0, 0, 3, 40});
    const std::span<float> values = x.mutable_values<float>();
    for (int64_t i = 0; stretch > 0 && i < x.size(); i += between(0, stretch)) {
      for (int64_t left = between(1, 3 * stretch); left > 0 && i < x.size(); --left)
        values[i++] = 0;
    }
    return x;
  }
  Tensor weights(const Shape& shape) {
    return random_tensor(
        shape, random_,
        std::sqrt(static_cast<float>(shape[0]) / static_cast<float>(element_count(shape))));
  }
  View pixels(const TensorType& type) {
    return channels_last_view(type, type.shape[1] + pick({0, 0, between(1, 20)}));
  }

  Activation activation() {
    using Kind = Activation::Kind;
    return pick<Activation>({{}, {}, {Kind::leaky_relu, 0.5F}, {Kind::clip, -1, 2}, {Kind::silu}});
  }

  Window window() {
    Window window;
    const int64_t usual = pick({0, 0, 1, 3, 3, 5});
    for (const int axis : {0, 1}) {
      window.kernel[axis] = usual > 0 ? usual : between(1, 7);
      window.strides[axis] = pick({1, 1, 1, 1, 2, 2, 3});
      window.dilations[axis] = pick({1, 1, 1, 1, 1, 2, 5});
      window.pad_begin[axis] = pick({0, window.extent(axis) / 2, between(0, 4)});
      window.pad_end[axis] = pick({window.pad_begin[axis], between(0, 4)});
    }
    if (between(0, 1) == 0) window.strides[1] = window.strides[0];
    return window;
  }

  TaskCase convolution(const Window& window, int64_t groups, int64_t channels, int64_t filters,
                       int64_t most_size) {
    Shape shape{between(1, 3), channels};
    for (const int axis : {0, 1}) {
      const int64_t least = window.extent(axis) - window.pad_begin[axis] - window.pad_end[axis];
      shape.push_back(std::max<int64_t>(least, 1) + between(0, most_size - 1));
    }
    const Tensor x = activations(shape);
    const bool planar = groups == 1 && channels <= kMaxPlanarChannels && between(0, 2) > 0;
    TaskCase test(Conv{window, groups, activation()});
    test.input(x, planar ? dense_view(x.type()) : pixels(x.type()));
    test.constant(weights({filters, channels / groups, window.kernel[0], window.kernel[1]}));
    return with_epilogue(test, [&](const TensorType& type) { return pixels(type); });
  }

  template <class Layout>
  TaskCase with_epilogue(TaskCase test, const Layout& layout) {
    const TensorType type = test.output_types()[0];
    between(0, 3) > 0 ? test.constant(tensor({test.tensors[kWeights]->shape()[0]})) : test.absent();
    const int64_t residual = between(0, 3);
    if (residual < 2) test.input(tensor(type.shape), layout(type));
    test.misalignment = pick({0, 0, 1, 5});
    return residual == 0 ? test.output_over(kResidual) : test.output(layout(type));
  }

  std::mt19937 random_;
};

}  // namespace lamina::testing
