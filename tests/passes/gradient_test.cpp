#include <numeric>

#include "passes/gradient/gradients.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

using Function = Activation::Kind;
using Operator = Binary::Kind;

std::vector<Tensor> run_planned(const Graph& graph, const std::vector<Tensor>& inputs,
                                bool fuse = true) {
  return Plan(graph, open_backend({.threads = 1}), {.fuse = fuse}).run(inputs);
}

GradientRequest everything(const Graph& graph) {
  GradientRequest request{.inputs = std::vector<size_t>(graph.inputs.size()),
                          .outputs = std::vector<size_t>(graph.outputs.size())};
  std::iota(request.inputs.begin(), request.inputs.end(), 0);
  std::iota(request.outputs.begin(), request.outputs.end(), 0);
  return request;
}

// Compares the pass with central differences of the reference kernels, element by element.
class Gradients : public ::testing::Test {
 protected:
  static constexpr float kGap = 0.04F;

  // Distinct values, a gap apart, so that no small step meets a tie or a kink.
  Tensor spread(const Shape& shape, float middle) {
    std::vector<float> values(element_count(shape));
    const float gap = kGap * std::max(1.0F, std::floor(80.0F / static_cast<float>(values.size())));
    const int64_t half = std::ssize(values) / 2;
    for (int index = 0; index < std::ssize(values); ++index) {
      values[index] = middle + gap * static_cast<float>(index - half) + kGap / 4;
    }
    std::shuffle(values.begin(), values.end(), random_);
    return Tensor::of(shape, values);
  }

  void check(const Graph& graph, float middle = 0) {
    std::vector<Tensor> inputs;
    inputs.reserve(graph.inputs.size());
    for (const Port& port : graph.inputs) {
      inputs.push_back(spread(graph.shape(port.value), middle + (inputs.empty() ? 0 : kGap / 2)));
    }
    std::vector<Tensor> given = inputs;
    for (const Port& port : graph.outputs) {
      given.push_back(random_tensor(graph.shape(port.value), random_));
    }
    const std::span<const Tensor> dy = std::span(given).subspan(inputs.size());
    std::vector<std::vector<float>> expected(inputs.size());
    for (size_t input = 0; input < inputs.size(); ++input) {
      expected[input] = differences(graph, inputs, input, dy);
    }
    for (const bool fuse : {true, false}) {
      Graph both = graph;
      GradientRequest request = everything(graph);
      request.fuse = fuse;
      const GradientPorts ports = add_gradients(both, request);
      for (const auto& results :
           {reference::evaluate(both, given), run_planned(both, given, fuse)}) {
        for (size_t input = 0; input < inputs.size(); ++input) {
          const Tensor& gradient = results[ports.input_gradients[input]];
          EXPECT_EQ(gradient.shape(), inputs[input].shape());
          EXPECT_LT(relative_error(floats(gradient), expected[input]), 2e-3) << "input " << input;
        }
      }
    }
  }

  void check(const Op& op, const std::vector<Shape>& shapes, float middle = 0) {
    SCOPED_TRACE(std::string(op_name(op)) + ", case " + std::to_string(cases_++));
    Sketch net;
    std::vector<ValueId> inputs(shapes.size());
    std::ranges::transform(shapes, inputs.begin(), [&](auto& shape) { return net.input(shape); });
    check(net.finish({net.op(op, inputs)}), middle);
  }

 private:
  static std::vector<float> differences(const Graph& graph, std::vector<Tensor>& inputs,
                                        size_t input, std::span<const Tensor> dy) {
    constexpr float kStep = kGap / 10;
    const auto loss = [&] {
      const std::vector<Tensor> outputs = reference::evaluate(graph, inputs);
      double sum = 0;
      for (size_t index = 0; index < outputs.size(); ++index) {
        const auto y = outputs[index].values<float>();
        sum = std::inner_product(y.begin(), y.end(), dy[index].values<float>().begin(), sum,
                                 std::plus(), std::multiplies<double>());
      }
      return sum;
    };
    std::vector<float> slopes;
    for (float& value : inputs[input].mutable_values<float>()) {
      const float middle = value;
      const double high = value = middle + kStep;
      const double above = loss();
      const double low = value = middle - kStep;
      slopes.push_back(static_cast<float>((above - loss()) / (high - low)));
      value = middle;
    }
    return slopes;
  }

  std::mt19937 random_{1};
  int cases_ = 0;
};

constexpr Window kOddWindow{{3, 2}, {2, 3}, {1, 2}, {1, 0}, {2, 1}};

TEST_F(Gradients, Convolutions) {
  check(Conv{Sketch::window(3)}, {{2, 2, 3, 4}, {3, 2, 3, 3}, {3}, {2, 3, 3, 4}});
  check(Conv{Sketch::window(1, 2)}, {{1, 3, 4, 5}, {2, 3, 1, 1}});
  check(Conv{kOddWindow, 2}, {{1, 4, 5, 4}, {6, 2, 3, 2}, {6}});
  check(Conv{Sketch::window(3, 2), 3, {Function::tanh}}, {{1, 3, 4, 4}, {3, 1, 3, 3}});
  check(ConvTranspose{kOddWindow, 2, {1, 0}}, {{1, 4, 3, 2}, {4, 3, 3, 2}, {6}});
  check(ConvTranspose{{{2, 2}, {1, 1}, {3, 3}}, 1, {2, 1}}, {{2, 2, 2, 2}, {2, 3, 2, 2}});
}

TEST_F(Gradients, Products) {
  check(Dense{}, {{2, 3, 4}, {5, 4}, {5}, {2, 3, 5}});
  check(MatMul{}, {{2, 3, 4}, {4, 5}});
  check(MatMul{}, {{2, 1, 3, 4}, {3, 4, 2}});
}

TEST_F(Gradients, PoolsAndResampling) {
  for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::average}) {
    check(Pool{kind, Sketch::window(3)}, {{2, 2, 4, 3}, {2}});
    check(Pool{kind, kOddWindow, {0, 1}, true}, {{1, 2, 6, 6}});
    check(Pool{kind, {{3, 3}, {2, 2}}, {1, 1}}, {{1, 2, 6, 6}});
  }
  check(Lrn{5, 0.3F}, {{1, 7, 2, 2}});
  check(Lrn{4, 0.3F, 0.6F, 2}, {{2, 6, 1, 2}});
  for (const Resize::Mode mode : {Resize::Mode::linear, Resize::Mode::floor}) {
    check(Resize{mode, {7, 3}, {0.43, 1.67}, {-0.29, 0.33}}, {{1, 2, 3, 5}});
  }
}

TEST_F(Gradients, Activations) {
  for (int kind = 0; kind <= static_cast<int>(Function::round); ++kind) {
    const Activation function{static_cast<Function>(kind), 0.2F, 0.6F};
    const bool needs_positive = function.kind >= Function::log && function.kind <= Function::power;
    check(Unary{function}, {{40}}, needs_positive ? 2 : 0);
  }
  check(Unary{{Function::leaky_relu, -0.5F}}, {{40}});
  check(Unary{{Function::hard_swish}}, {{200}});
  check(Unary{{Function::hard_sigmoid, 0.5F, 0.5F}}, {{200}});
}

TEST_F(Gradients, Arithmetic) {
  for (const Operator kind : {Operator::add, Operator::subtract, Operator::multiply,
                              Operator::maximum, Operator::minimum, Operator::prelu}) {
    check(Binary{kind}, {{2, 1, 5}, {3, 1}});
  }
  for (const Operator kind : {Operator::divide, Operator::power, Operator::modulo}) {
    check(Binary{kind}, {{2, 3}, {3}}, 2.4F);
  }
  check(Binary{Operator::add, {Function::sigmoid}}, {{2, 3}, {}});
  check(Affine{{Function::silu}}, {{2, 3, 4}, {3, 1}, {4}});

  Sketch net;
  const ValueId a = net.input({2, 5});
  const ValueId b = net.input({5});
  const ValueId wide = net.op(Cast{DType::f64}, {a});
  check(net.finish({net.op(Select{}, {net.op(Binary{Operator::less}, {a, b}), net.mul(a, a), b}),
                    net.op(Cast{DType::f32}, {net.mul(wide, wide)})}));
}

TEST_F(Gradients, Reductions) {
  for (int kind = 0; kind <= static_cast<int>(Reduce::Kind::product); ++kind) {
    check(Reduce{static_cast<Reduce::Kind>(kind), {0, 2}}, {{2, 3, 3}});
  }
  check(Softmax{1}, {{2, 4, 3}});
  check(Softmax{2, true}, {{2, 3, 4}});
  check(LayerNorm{1}, {{2, 5, 3}, {5}, {5}});
  check(LayerNorm{1}, {{2, 5}});
}

TEST_F(Gradients, Movement) {
  check(Reshape{{3, 4}}, {{2, 6}});
  check(Transpose{{2, 0, 1}}, {{2, 3, 4}});
  check(Broadcast{{2, 3, 4}}, {{3, 1}});
  check(Concat{1}, {{2, 1, 3}, {2, 4, 3}});
  check(Dropout{}, {{2, 3}});
  for (const Slice slice : {Slice{1, 2, 3}, Slice{1, 1, 3, 2}, Slice{1, 5, 2, -3}}) {
    check(slice, {{2, 7, 3}});
  }
  for (int mode = 0; mode <= static_cast<int>(Pad::Mode::wrap); ++mode) {
    check(Pad{{0, 2, 1}, {0, 1, 3}, static_cast<Pad::Mode>(mode), 2}, {{2, 3, 4}});
  }
  Sketch net;
  const ValueId indices = net.constant(Tensor::of<int64_t>({2, 2}, {3, -1, 0, 3}));
  check(net.finish({net.op(Gather{1}, {net.input({2, 5, 3}), indices})}));
}

TEST_F(Gradients, BatchNorm) {
  check(BatchNorm{}, {{2, 3, 2, 2}, {3}, {3}, {3}, {3}, {1}}, 2.4F);
  check(BatchNorm{.by_batch = true}, {{5, 3}, {3}, {3}, {3}, {3}});
  for (const bool by_batch : {false, true}) {
    for (const bool has_shortcut : {false, true}) {
      Sketch net;
      const ValueId x = net.input({2, 3, 2, 2});
      const ValueId variance = net.constant(Tensor::of<float>({3}, {0.5F, 1, 2}));
      ValueId y = net.op(BatchNorm{.by_batch = by_batch},
                         {x, kAbsent, kAbsent, net.weights({3}), variance});
      y = net.op(Affine{}, {y, net.input({3, 1, 1}), net.input({3, 1, 1})});
      check(net.finish({net.relu(has_shortcut ? net.add(y, x) : y)}));
    }
  }
}

TEST_F(Gradients, BranchesAddUp) {
  Sketch net;
  const ValueId x = net.input({1, 3, 4, 4});
  const ValueId left = net.unary(net.conv(x, 3, 3), Function::tanh);
  const ValueId right = net.pool(x, Pool::Kind::max, Sketch::window(3));
  const ValueId joined = net.concat({net.add(left, x), right, left});
  net.input({2});  // which nothing reads
  check(net.finish({net.conv(joined, 2, 3, 2), net.conv(joined, 2, 1, 2), left, x}));
}

TEST(GradientPass, AProductWithZerosHasAGradient) {
  Sketch net;
  Graph graph = net.finish({net.op(Reduce{Reduce::Kind::product, {1}}, {net.input({2, 3})})});
  add_gradients(graph, everything(graph));
  const std::vector given{Tensor::of<float>({2, 3}, {2, 0, 3, 0, 0, 5}),
                          Tensor::of<float>({2, 1}, {1, 1})};
  EXPECT_THAT(floats(run_planned(graph, given)[1]), ::testing::ElementsAre(0, 6, 0, 0, 0, 0));
}

TEST(GradientPass, DropoutPassesBackWhatItKept) {
  const auto run = [](const Shape& shape, int32_t seed, int32_t part) {
    Sketch net;
    Graph graph = net.finish({net.op(Dropout{0.25F}, {net.input(shape)})});
    add_gradients(graph, {.inputs = {0}, .outputs = {0}, .dropout = true});
    const Tensor threes = Tensor::of(shape, std::vector<float>(element_count(shape), 3));
    const auto results =
        run_planned(graph, {threes, threes, Tensor::of<int32_t>({2}, {seed, part})});
    EXPECT_EQ(floats(results[0]), floats(results[1]));
    return floats(results[0]);
  };
  const std::vector<float> whole = run({2, 2000}, 7, 0);
  EXPECT_NEAR(std::ranges::count(whole, 0), 1000, 100);
  EXPECT_EQ(std::ranges::count(whole, 0) + std::ranges::count(whole, 4), 4000);
  EXPECT_NE(run({2, 2000}, 8, 0), whole);
  EXPECT_EQ(run({1, 2000}, 7, 1), std::vector(whole.begin() + 2000, whole.end()));
}

TEST(GradientPass, ParametersGetGradientsInTheOrderOfTheBackwardPass) {
  std::mt19937 random(1);
  GraphBuilder net;
  const auto parameter = [&](const char* name, const Shape& shape) {
    return net.parameter(name, random_tensor(shape, random));
  };
  ValueId y = net.input("x", {DType::f32, {4, 6}});
  net.begin_layer("first", "Dense");
  y = net.add(Dense{}, {y, net.reshape(parameter("flat", {18}), {3, 6})});
  net.begin_layer("norm", "BatchNorm");
  y = net.add(BatchNorm{.by_batch = true}, {y, parameter("scale", {3}), kAbsent,
                                            parameter("mean", {3}), parameter("variance", {3})});
  net.begin_layer("last", "Dense");
  net.output("y", net.add(Dense{}, {y, parameter("matrix", {2, 3})}));
  Graph graph = std::move(net).finish();

  const std::vector<ParameterId> trainable = trainable_parameters(graph);
  EXPECT_THAT(trainable, ::testing::SizeIs(3));
  const GradientPorts ports = add_gradients(graph, {.parameters = trainable, .outputs = {0}});
  std::vector<std::string> names;
  names.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) names.push_back(port.name);
  EXPECT_THAT(names, ::testing::ElementsAre("y", "mean", "variance", "matrix", "scale", "flat"));
  EXPECT_EQ(graph.shape(graph.outputs[ports.parameters[0].gradient].value), Shape{18});
  EXPECT_EQ(ports.statistics.at(0).samples, 4);
  EXPECT_TRUE(graph.layers.back().backward && graph.layers.back().name == "first");
}

TEST(GradientPass, NamesTheLayerThatHasNoGradient) {
  Sketch net;
  Graph graph = net.finish({net.op(Dequantize{}, {net.op(Quantize{}, {net.input({4})})})});
  EXPECT_THAT([&] { add_gradients(graph, everything(graph)); },
              fails_with("layer 'layer1' (Dequantize): Dequantize has no gradient"));
}

TEST(ConvTransposeLowering, AgreesWithTheReferenceAndMultipliesNoInsertedZero) {
  std::mt19937 random(1);
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    ConvTranspose op{.groups = between(1, 2)};
    Shape shape{between(1, 2), op.groups * between(1, 3), between(1, 4), between(1, 4)};
    Window& window = op.window;
    for (const int axis : {0, 1}) {
      window.kernel[axis] = between(1, 6);
      window.strides[axis] = between(1, 4);
      window.dilations[axis] = std::max<int64_t>(between(-2, 3), 1);
      window.pad_begin[axis] = between(0, window.extent(axis) - 1);
      window.pad_end[axis] = between(0, window.extent(axis) - 1 - window.pad_begin[axis]);
      op.output_padding[axis] = between(0, window.strides[axis] - 1);
    }
    Sketch net(trial);
    const auto operand = [&](const Shape& of) {
      return trial % 2 == 0 ? net.weights(of) : net.input(of);
    };
    const int64_t channels = between(1, 3);
    const Graph graph = net.finish({net.op(
        op, {net.input(shape), operand({shape[1], channels, window.kernel[0], window.kernel[1]}),
             trial % 3 == 0 ? kAbsent : operand({channels * op.groups})})});
    const std::vector<Tensor> inputs = random_inputs(graph);
    expect_close(run_planned(graph, inputs), reference::evaluate(graph, inputs), 1e-5);
  }
  Sketch net;
  const Window window{{4, 4}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  const Graph graph = net.finish(
      {net.op(ConvTranspose{window}, {net.input({1, 8, 5, 5}), net.weights({8, 3, 4, 4})})});
  int64_t total = 0;
  for (const StepInfo& step : Plan(graph, open_backend({.threads = 1})).steps())
    total += step.flops;
  EXPECT_EQ(total, 2 * 8 * 25 * 3 * 16);
}

}  // namespace
}  // namespace lamina::testing
