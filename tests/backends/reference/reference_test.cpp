#include <cfloat>
#include <numeric>

#include "backends/reference/evaluate.h"
#include "graph/builder.h"
#include "support/testing.h"

// The oracle itself is held to values worked out by hand.
namespace lamina::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pointwise;
using Inputs = std::vector<std::optional<Tensor>>;
using Integers = std::vector<int64_t>;
using Function = Activation::Kind;
using Operator = Binary::Kind;

Tensor f32(const Shape& shape, const std::vector<float>& values) {
  return Tensor::of(shape, values);
}
Tensor i64(const Integers& values) { return Tensor::of({std::ssize(values)}, values); }

Tensor ramp(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), 1);
  return f32(shape, values);
}

Tensor run(const Op& op, const Inputs& inputs) { return reference::evaluate(op, inputs).back(); }
std::vector<float> gives(const Op& op, const Inputs& inputs) { return floats(run(op, inputs)); }

Integers integers(const Op& op, const Inputs& inputs) {
  const Tensor wide = run(Cast{DType::i64}, {run(op, inputs)});
  return {wide.values<int64_t>().begin(), wide.values<int64_t>().end()};
}

auto are(const std::vector<float>& values) {
  return Pointwise(::testing::NanSensitiveFloatEq(), values);
}
auto near(const std::vector<float>& values) {
  return Pointwise(::testing::FloatNear(2e-6F), values);
}

TEST(Reference, ConvolvesWithStridePaddingAndDilation) {
  EXPECT_THAT(gives(Conv{{.kernel = {1, 3}, .strides = {1, 2}, .pad_end = {0, 1}}},
                    {ramp({1, 1, 1, 4}), f32({1, 1, 1, 3}, {1, 1, 1})}),
              are({6, 7}));
  EXPECT_THAT(gives(Conv{{.kernel = {2, 2}, .dilations = {2, 2}, .pad_begin = {1, 0}}},
                    {ramp({1, 1, 3, 3}), ramp({1, 1, 2, 2})}),
              are({3 * 4 + 4 * 6, 1 + 2 * 3 + 3 * 7 + 4 * 9}));
}

TEST(Reference, ConvolvesGroupsThenAddsBiasAndResidual) {
  EXPECT_THAT(gives(Conv{{}, 2, {Function::relu}}, {ramp({2, 4, 1, 1}), ramp({2, 2, 1, 1}),
                                                    f32({2}, {-10, 1}), ramp({2, 2, 1, 1})}),
              are({0, 25 + 1 + 2, 17 - 10 + 3, 53 + 1 + 4}));
}

TEST(Reference, SplitsAConvolution) {
  const auto parts = reference::evaluate(SplitConv{{}, {{1}, {2, {Function::negate}}}},
                                         {ramp({1, 2, 1, 1}), ramp({3, 2, 1, 1}), ramp({3})});
  EXPECT_THAT(floats(parts.at(0)), are({6}));
  EXPECT_THAT(floats(parts.at(1)), are({-13, -20}));
}

TEST(Reference, MultipliesMatrices) {
  EXPECT_THAT(gives(Dense{}, {ramp({1, 10}), ramp({2, 10}), ramp({2})}), are({386, 937}));
  EXPECT_THAT(gives(MatMul{}, {ramp({2, 1, 2}), ramp({2, 3})}), are({9, 12, 15, 19, 26, 33}));
  EXPECT_THAT(gives(MatMul{}, {ramp({2, 1}), ramp({2, 1, 2})}), are({1, 2, 2, 4, 3, 4, 6, 8}));
}

TEST(Reference, PaddingNeverWinsAMaximum) {
  const Pool pool{.window = {{2, 2}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}};
  EXPECT_THAT(gives(pool, {ramp({1, 1, 5, 5})}), are({1, 3, 5, 11, 13, 15, 21, 23, 25}));
  EXPECT_THAT(gives(pool, {f32({1, 1, 2, 2}, {-1, -2, NAN, -4})}), are({-1, -2, NAN, -4}));
  EXPECT_THAT(gives(Pool{.window = {.pad_end = {0, 1}}}, {ramp({1, 1, 1, 1})}), are({1, -FLT_MAX}));
}

TEST(Reference, AveragesCountPaddingButNeverOverhang) {
  Pool pool{Pool::Kind::average, {{1, 2}, {1, 2}}, {0, 1}, true};
  EXPECT_THAT(gives(pool, {ramp({1, 1, 1, 5})}), are({1.5, 3.5, 5}));
  pool.window.pad_begin = {0, 1};
  EXPECT_THAT(gives(pool, {ramp({1, 1, 1, 4})}), are({0.5, 2.5, 4}));
  pool.count_padding = false;
  EXPECT_THAT(gives(pool, {ramp({1, 1, 1, 4}), f32({1}, {10})}), are({11, 12.5, 14}));
}

TEST(Reference, NormalisesAcrossChannels) {
  EXPECT_THAT(gives(Lrn{3, 1, 1, 1}, {ramp({1, 3, 1, 1})}), are({1 / 6.F, 2 / 15.F, 3 / 14.F}));
  EXPECT_THAT(gives(Lrn{2, 2, 1, 0}, {ramp({1, 3, 1, 1})}), are({1 / 10.F, 2 / 26.F, 3 / 18.F}));
}

TEST(Reference, Resizes) {
  Resize resize{Resize::Mode::linear, {1, 4}, {1, 0.5}, {0.5, -0.25}};
  EXPECT_THAT(gives(resize, {ramp({1, 1, 2, 2})}), are({2, 2.25, 2.75, 3}));
  resize.mode = Resize::Mode::round_half_up;
  EXPECT_THAT(gives(resize, {ramp({1, 1, 2, 2})}), are({3, 3, 4, 4}));
}

TEST(Reference, Activates) {
  const std::vector<std::pair<Activation, std::vector<float>>> at_minus_one_and_two{
      {{Function::relu}, {0, 2}},
      {{Function::clip, -0.5, 1}, {-0.5, 1}},
      {{Function::leaky_relu, 0.25}, {-0.25, 2}},
      {{Function::elu, 2}, {-1.264241, 2}},
      {{Function::sigmoid}, {0.268941, 0.880797}},
      {{Function::silu}, {-0.268941, 1.761594}},
      {{Function::hard_sigmoid, 0.4, 0.5}, {0.1, 1}},
      {{Function::hard_swish}, {-0.333333, 1.666667}},
      {{Function::gelu}, {-0.158655, 1.954500}},
      {{Function::gelu_tanh}, {-0.158808, 1.954598}},
      {{Function::tanh}, {-0.761594, 0.964028}},
      {{Function::softplus}, {0.313262, 2.126928}},
      {{Function::mish}, {-0.303401, 1.943959}},
      {{Function::erf}, {-0.842701, 0.995322}},
      {{Function::exp}, {0.367879, 7.389056}},
      {{Function::reciprocal}, {-1, 0.5}},
      {{Function::power, 3}, {-1, 8}}};
  for (const auto& [function, values] : at_minus_one_and_two) {
    EXPECT_THAT(gives(Unary{function}, {f32({2}, {-1, 2})}), near(values))
        << to_string(function.kind);
  }
  EXPECT_THAT(gives(Unary{{Function::round}}, {f32({3}, {0.5, 1.5, -2.5})}), are({0, 2, -2}));
}

TEST(Reference, EveryActivationPassesNan) {
  for (int kind = 0; kind <= static_cast<int>(Function::round); ++kind) {
    EXPECT_THAT(gives(Unary{{static_cast<Function>(kind)}}, {f32({}, {NAN})}), are({NAN})) << kind;
  }
}

TEST(Reference, BroadcastsOperands) {
  EXPECT_THAT(gives(Binary{Operator::subtract}, {ramp({2, 1}), ramp({2})}), are({0, -1, 1, 0}));
  EXPECT_THAT(gives(Affine{}, {ramp({2, 2}), ramp({2, 1}), ramp({2})}), are({2, 4, 7, 10}));
  const Tensor less = run(Binary{Operator::less}, {ramp({3}), f32({}, {2})});
  EXPECT_THAT(gives(Select{}, {less, f32({}, {9}), ramp({3})}), are({9, 2, 3}));
}

TEST(Reference, AFusedActivationSeesTheRoundedResult) {
  EXPECT_THAT(
      gives(Binary{Operator::multiply, {Function::floor}}, {f32({}, {10}), f32({}, {0.7F})}),
      are({7}));
}

TEST(Reference, IntegerArithmeticIsExact) {
  const Tensor limits = i64({INT64_MAX, INT64_MIN});
  EXPECT_THAT(integers(Binary{Operator::subtract}, {limits, i64({1, -1})}),
              ElementsAre(INT64_MAX - 1, INT64_MIN + 1));
  EXPECT_THAT(integers(Binary{Operator::divide}, {limits, i64({-1})}),
              ElementsAre(-INT64_MAX, INT64_MIN));
  EXPECT_THAT(integers(Binary{Operator::equal}, {limits, i64({INT64_MAX - 1, INT64_MIN})}),
              ElementsAre(0, 1));
  EXPECT_THAT(integers(Unary{{Function::clip, 0, INFINITY}}, {i64({-1, INT64_MAX - 1})}),
              ElementsAre(0, INT64_MAX - 1));
  EXPECT_THAT(integers(Reduce{Reduce::Kind::mean, {0}}, {i64({INT64_MAX, INT64_MAX - 2})}),
              ElementsAre(INT64_MAX - 1));
  EXPECT_THAT(integers(Binary{Operator::power}, {i64({3, -1, 2}), i64({39, -3, -1})}),
              ElementsAre(4052555153018976267, -1, 0));
}

TEST(Reference, DividesIntegers) {
  const Inputs signs{i64({7, -7, 7, INT64_MIN}), i64({2, 2, -2, -1})};
  EXPECT_THAT(integers(Binary{Operator::divide}, signs), ElementsAre(3, -3, -3, INT64_MIN));
  EXPECT_THAT(integers(Binary{Operator::modulo}, signs), ElementsAre(1, 1, -1, 0));
  for (const Operator kind : {Operator::divide, Operator::modulo}) {
    EXPECT_THAT([&] { run(Binary{kind}, {i64({1}), i64({0})}); }, fails_with("divided by zero"));
  }
}

TEST(Reference, CastsToIntegers) {
  const Tensor x = f32({5}, {-1.9F, 1.9F, 1e30F, -INFINITY, NAN});
  EXPECT_THAT(integers(Cast{DType::i64}, {x}), ElementsAre(-1, 1, INT64_MAX, INT64_MIN, 0));
  EXPECT_THAT(integers(Cast{DType::u8}, {x}), ElementsAre(0, 1, 255, 0, 0));
  EXPECT_THAT(integers(Cast{DType::i8}, {i64({200})}), ElementsAre(-56));
  EXPECT_THAT(integers(Cast{DType::boolean}, {f32({2}, {0, 0.1F})}), ElementsAre(0, 1));
}

TEST(Reference, RoundsShortFloatsToEven) {
  const auto through = [](DType dtype, const std::vector<float>& values) {
    return gives(Cast{DType::f32}, {run(Cast{dtype}, {f32({std::ssize(values)}, values)})});
  };
  EXPECT_THAT(through(DType::f16, {2049, 2051, 65519, -65520, 0x1p-25F, 0x1.8p-24F, NAN}),
              are({2048, 2052, 65504, -INFINITY, 0, 0x1p-23F, NAN}));
  EXPECT_THAT(through(DType::bf16, {257, 259, FLT_MAX}), are({256, 260, INFINITY}));
  const uint16_t bits = 0xC100;
  EXPECT_THAT(gives(Cast{DType::f32}, {Tensor::borrow({DType::f16, {}}, &bits)}), are({-2.5}));
  EXPECT_THAT(gives(Cast{DType::f32}, {Tensor::borrow({DType::bf16, {}}, &bits)}), are({-8}));
}

TEST(Reference, Reduces) {
  using enum Reduce::Kind;
  EXPECT_THAT(gives(Reduce{sum, {0, 2}}, {ramp({2, 2, 2})}), are({14, 22}));
  EXPECT_THAT(gives(Reduce{mean, {1}}, {ramp({2, 2})}), are({1.5, 3.5}));
  EXPECT_THAT(gives(Reduce{product, {0}}, {ramp({2, 2})}), are({3, 8}));
  EXPECT_THAT(gives(Reduce{min, {0}}, {f32({2, 2}, {1, 2, NAN, 0})}), are({NAN, 0}));
  EXPECT_THAT(gives(Reduce{max, {0}}, {ramp({0})}), are({-INFINITY}));
}

TEST(Reference, NormalisesLines) {
  const Tensor x = f32({2, 2}, {1000, 0, 1000, std::log(3.F)});
  EXPECT_THAT(gives(Softmax{0}, {x}), near({0.5, 0.25, 0.5, 0.75}));
  EXPECT_THAT(gives(Softmax{0, true}, {x}), near({-0.693147, -1.386294, -0.693147, -0.287682}));
  EXPECT_THAT(gives(LayerNorm{1, 3}, {f32({1, 2}, {1, 3}), ramp({2}), ramp({2})}), are({0.5, 3}));
}

TEST(Reference, MovesElements) {
  EXPECT_THAT(gives(Transpose{{2, 0, 1}}, {ramp({2, 1, 3})}), are({1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(gives(Slice{1, 2, 2, -2}, {ramp({2, 3})}), are({3, 1, 6, 4}));
  EXPECT_THAT(gives(Broadcast{{2, 2}}, {ramp({2, 1})}), are({1, 1, 2, 2}));
  EXPECT_THAT(gives(Concat{1}, {ramp({2, 1}), ramp({2, 0}), ramp({2, 2})}),
              are({1, 1, 2, 2, 3, 4}));
  EXPECT_THAT(gives(Gather{1}, {ramp({2, 3}), i64({-1, 0})}), are({3, 1, 6, 4}));
  EXPECT_THAT([] { run(Gather{}, {ramp({2}), i64({2})}); }, fails_with("index 2 is outside"));
  EXPECT_THAT([] { run(Gather{}, {ramp({2}), i64({-3})}); }, fails_with("index -3 is outside"));
}

TEST(Reference, Pads) {
  using enum Pad::Mode;
  const auto pad = [](Pad::Mode mode) {
    return integers(Pad{{4}, {1}, mode, 9}, {i64({1, 2, 3})});
  };
  EXPECT_THAT(pad(constant), ElementsAre(9, 9, 9, 9, 1, 2, 3, 9));
  EXPECT_THAT(pad(reflect), ElementsAre(1, 2, 3, 2, 1, 2, 3, 2));
  EXPECT_THAT(pad(edge), ElementsAre(1, 1, 1, 1, 1, 2, 3, 3));
  EXPECT_THAT(pad(wrap), ElementsAre(3, 1, 2, 3, 1, 2, 3, 1));
}

TEST(Reference, RunsAGraphAndNamesTheLayerAtFault) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", {DType::i64, {1}});
  builder.begin_layer("ratio", "Div");
  const ValueId twice = builder.add(Binary{}, {x, x});
  builder.output("twice", twice);
  builder.output("ratio", builder.add(Binary{Operator::divide}, {twice, x}));
  const Graph graph = std::move(builder).finish();

  const std::vector<Tensor> outputs = reference::evaluate(graph, {i64({3})});
  EXPECT_EQ(outputs.at(0).values<int64_t>()[0], 6);
  EXPECT_EQ(outputs.at(1).values<int64_t>()[0], 2);
  EXPECT_THAT([&] { reference::evaluate(graph, {i64({0})}); }, fails_with("layer 'ratio' (Div)"));
  EXPECT_THAT([&] { reference::evaluate(graph, {ramp({1})}); }, fails_with("input 'x' is float32"));
}

}  // namespace
}  // namespace lamina::testing
