#include "graph/builder.h"
#include "support/testing.h"

namespace lamina::testing {
namespace {

Operands shaped(const std::vector<Shape>& shapes) {
  std::vector<std::optional<TensorType>> types;
  types.reserve(shapes.size());
  for (const Shape& shape : shapes) types.emplace_back(TensorType{DType::f32, shape});
  return Operands(types);
}

Shape result(const Op& op, const std::vector<Shape>& shapes) {
  return infer(op, shaped(shapes)).back().shape;
}

std::string refusal(const Op& op, const std::vector<Shape>& shapes) {
  try {
    return "gave " + to_string(result(op, shapes));
  } catch (const Error& error) {
    return error.what();
  }
}

using ::testing::HasSubstr;
constexpr int64_t kHuge = int64_t{1} << 40;

TEST(ShapeRules, Convolution) {
  const Conv conv{{{3, 3}, {2, 1}, {1, 2}, {1, 0}, {0, 1}}, 2};
  EXPECT_EQ(result(conv, {{2, 4, 9, 9}, {6, 2, 3, 3}, {6}}), (Shape{2, 6, 4, 6}));
  EXPECT_EQ(flops(conv, shaped({{2, 4, 9, 9}, {6, 2, 3, 3}})), 2 * 288 * 18);
  EXPECT_THAT(refusal(conv, {{2, 4, 9, 9}, {6, 4, 3, 3}}), HasSubstr("needs 6x2x3x3"));
  EXPECT_THAT(refusal(conv, {{2, 5, 9, 9}, {6, 2, 3, 3}}), HasSubstr("2 groups do not divide"));
  EXPECT_THAT(refusal(conv, {{2, 4, 9, 3}, {6, 2, 3, 3}}), HasSubstr("width is 4 with padding"));
  EXPECT_THAT(refusal(conv, {{2, 4, 9, 9}, {6, 2, 3, 3}, {5}}), HasSubstr("bias has shape 5"));
  EXPECT_THAT(refusal(conv, {{4, 9, 9}, {6, 2, 3, 3}}), HasSubstr("expected 4 dimensions"));
  EXPECT_THAT(refusal(conv, {{2, 4, 9, 9}}), HasSubstr("input 1 is missing"));
}

TEST(ShapeRules, WhatPlanningPaysForHasALimit) {
  constexpr int64_t kMany = int64_t{1} << 31;
  EXPECT_THAT(refusal(Conv{}, {{1, 1, 4, 4}, {kMany, 1, 1, 1}}), HasSubstr("2147483648 filters"));
  EXPECT_THAT(refusal(Dense{}, {{1, kMany}, {1, kMany}}), HasSubstr("weights in a filter"));
  EXPECT_THAT(refusal(MatMul{}, {{1, 1}, {1, kMany}}), HasSubstr("filters"));
  EXPECT_THAT(refusal(Conv{.groups = 1 << 24}, {{1, 1 << 24, 1, 1}, {1 << 24, 1, 1, 1}}),
              HasSubstr("groups, expected at most"));
  EXPECT_THAT(refusal(ConvTranspose{{{999, 999}, {999, 999}}}, {{1, 1, 1, 1}, {1, 1, 999, 999}}),
              HasSubstr("taps within one stride"));
  EXPECT_THAT(refusal(Pool{}, {{1, 1, 1, kMany}}), HasSubstr("a side goes from"));
  EXPECT_THAT(refusal(Resize{.size = {1, kMany}}, {{1, 1, 1, 1}}), HasSubstr("resized to"));
  EXPECT_EQ(result(Conv{}, {{256, 3, 2160, 4096}, {8, 3, 1, 1}}), (Shape{256, 8, 2160, 4096}));
  EXPECT_THAT(refusal(Conv{}, {{UINT32_MAX, 1, 9, 8}, {1, 1, 1, 1}}), HasSubstr("pixels in the"));
  const Conv padded{{.pad_begin = {1 << 17, 1 << 17}}};
  EXPECT_THAT(refusal(padded, {{1, 1, 3, 4}, {1, 1, 1, 1}}), HasSubstr("pixels in the"));
}

TEST(ShapeRules, SplitConvolution) {
  const SplitConv split{{}, {{2}, {3}}};
  EXPECT_EQ(result(split, {{1, 4, 2, 2}, {5, 4, 1, 1}}), (Shape{1, 3, 2, 2}));
  EXPECT_EQ(flops(split, shaped({{1, 4, 2, 2}, {5, 4, 1, 1}})), 2 * 20 * 4);
  EXPECT_THAT(refusal(split, {{1, 4, 2, 2}, {6, 4, 1, 1}}), HasSubstr("5 channels, expected 6"));
}

TEST(ShapeRules, WindowsAreCheckedBeforeAnyArithmetic) {
  const auto pool = [](Window window) { return refusal(Pool{.window = window}, {{1, 1, 4, 4}}); };
  EXPECT_THAT(pool({.strides = {0, 1}}), HasSubstr("stride is 0"));
  EXPECT_THAT(pool({.kernel = {1, INT64_MAX}}), HasSubstr("kernel size"));
  EXPECT_THAT(pool({.dilations = {-1, 1}}), HasSubstr("dilation is -1"));
  EXPECT_THAT(pool({.pad_end = {INT64_MAX, 0}}), HasSubstr("padding"));
}

TEST(ShapeRules, PoolCountsItsOverhang) {
  EXPECT_EQ(result(Pool{.window = {{2, 2}, {2, 2}}, .overhang = {1, 0}}, {{1, 3, 5, 5}}),
            (Shape{1, 3, 3, 2}));
}

TEST(ShapeRules, Products) {
  EXPECT_EQ(result(Dense{}, {{2, 5, 3}, {7, 3}}), (Shape{2, 5, 7}));
  EXPECT_EQ(result(MatMul{}, {{4, 1, 2, 3}, {5, 3, 6}}), (Shape{4, 5, 2, 6}));
  EXPECT_THAT(refusal(Dense{}, {{2, 4}, {7, 3}}), HasSubstr("take 3 features"));
  EXPECT_THAT(refusal(MatMul{}, {{2, 3}, {4, 2}}), HasSubstr("cannot multiply 2x3 by 4x2"));
  EXPECT_THAT([] { flops(MatMul{}, shaped({{1 << 22, 1 << 22}, {1 << 22, 1 << 22}})); },
              fails_with("too large"));
}

TEST(ShapeRules, Elementwise) {
  EXPECT_EQ(infer(Binary{Binary::Kind::less}, shaped({{2, 1}, {3}}))[0],
            (TensorType{DType::boolean, {2, 3}}));
  EXPECT_THAT(refusal(Affine{}, {{3}, {2, 3}, {3}}), HasSubstr("larger than the input"));
  EXPECT_THAT(refusal(Select{}, {{3}, {3}, {3}}), HasSubstr("expected bool"));
  const Operands mixed({TensorType{DType::f32, {}}, TensorType{DType::i64, {}}});
  EXPECT_THAT([&] { infer(Binary{}, mixed); }, fails_with("float32 and int64"));
}

TEST(ShapeRules, Reductions) {
  EXPECT_EQ(result(Reduce{.axes = {0, 2}}, {{2, 3, 4}}), (Shape{1, 3, 1}));
  EXPECT_THAT(refusal(Softmax{2}, {{2, 3}}), HasSubstr("axis 2 is outside"));
  EXPECT_THAT(refusal(LayerNorm{1}, {{2, 3}, {2}}), HasSubstr("scale has shape 2, expected 3"));
  EXPECT_EQ(resolve_axis(-1, 3), 2);
  EXPECT_THAT([] { resolve_axis(-4, 3); }, fails_with("axis -4"));
}

TEST(ShapeRules, Movement) {
  EXPECT_EQ(result(Transpose{{2, 0, 1}}, {{2, 3, 4}}), (Shape{4, 2, 3}));
  EXPECT_EQ(result(Slice{0, 4, 3, -2}, {{5, 2}}), (Shape{3, 2}));
  EXPECT_EQ(result(Concat{1}, {{2, 3}, {2, 0}, {2, 4}}), (Shape{2, 7}));
  EXPECT_EQ(result(Pad{{1, 0}, {2, 3}}, {{2, 2}}), (Shape{5, 5}));
  EXPECT_THAT(refusal(Transpose{{0, 0}}, {{2, 3}}), HasSubstr("each of the 2 axes once"));
  EXPECT_THAT(refusal(Slice{0, 4, 4, -2}, {{5}}), HasSubstr("do not fit"));
  EXPECT_THAT(refusal(Concat{1}, {{2, 3}, {3, 3}}), HasSubstr("cannot join"));
  EXPECT_THAT(refusal(Broadcast{{3}}, {{2, 3}}), HasSubstr("cannot broadcast"));
  EXPECT_THAT(refusal(Pad{{1}, {0}, Pad::Mode::edge}, {{0}}), HasSubstr("is empty"));
  EXPECT_THAT(refusal(Gather{}, {{2}, {2}}), HasSubstr("expected int64"));
}

TEST(ShapeRules, RefuseOverflow) {
  EXPECT_THAT(refusal(Binary{}, {{kHuge, 1}, {kHuge}}), HasSubstr("too many elements"));
  EXPECT_THAT(refusal(Pad{{INT64_MAX}, {INT64_MAX}}, {{1}}), HasSubstr("too many elements"));
  EXPECT_THAT(refusal(Slice{0, 1, 5, INT64_MAX / 2}, {{5}}), HasSubstr("do not fit"));
  EXPECT_THAT(refusal(Resize{.size = {1 << 24, 1 << 24}}, {{1, 1, 1, 1}}), HasSubstr("too many"));
  EXPECT_THAT(refusal(Reshape{Shape(9, 1)}, {{1}}), HasSubstr("the limit is 8"));
}

Graph two_activations() {
  GraphBuilder builder;
  ValueId value = builder.input("x", {DType::f32, {2}});
  for (const char* name : {"first", "second"}) {
    builder.begin_layer(name, "ReLU");
    value = builder.add(Unary{{Activation::Kind::relu}}, {value});
  }
  builder.output("y", value);
  return std::move(builder).finish();
}

TEST(Verifier, NamesTheLayerAtFault) {
  Graph graph = two_activations();
  std::swap(graph.nodes[0], graph.nodes[1]);
  EXPECT_THAT([&] { verify(graph); }, fails_with("layer 'second' (ReLU): value 1 has no writer"));

  graph = two_activations();
  graph.nodes[1].outputs = graph.nodes[0].outputs;
  EXPECT_THAT([&] { verify(graph); }, fails_with("written twice"));

  graph = two_activations();
  graph.values.back().type.shape = {3};
  EXPECT_THAT([&] { verify(graph); }, fails_with("wrong type"));

  graph = two_activations();
  graph.nodes.pop_back();
  EXPECT_THAT([&] { verify(graph); }, fails_with("value 2 has no writer"));
}

TEST(Builder, ReshapesConstantsWithoutANode) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", {DType::f32, {2}});
  EXPECT_EQ(builder.reshape(x, {2}), x);
  EXPECT_EQ(builder.shape(builder.reshape(builder.scalar(1), {1, 1})), (Shape{1, 1}));
  EXPECT_TRUE(builder.graph().nodes.empty());
}

}  // namespace
}  // namespace lamina::testing
