#include "formats/onnx/writing.h"

namespace lamina::testing::onnx {
namespace {

using OnnxRules = OnnxTest;

Bytes window(const Shape& kernel, const Shape& strides) {
  return integers("kernel_shape", kernel) + integers("strides", strides);
}

TEST_F(OnnxRules, CeilModeDropsAWindowThatStartsInThePadding) {
  const Bytes settings =
      window({2, 2}, {2, 2}) + integers("pads", {1, 1, 1, 1}) + integer("ceil_mode", 1);
  expect_tensor(run({1, 1, 5, 5}, counting(25), node("MaxPool", {"x"}, {"y"}, settings)),
                {1, 1, 3, 3}, {1, 3, 5, 11, 13, 15, 21, 23, 25});
}

TEST_F(OnnxRules, CeilModeOverhangIsNeverCounted) {
  const Bytes settings =
      window({2}, {2}) + integer("ceil_mode", 1) + integer("count_include_pad", 1);
  const Bytes pool = node("AveragePool", {"x"}, {"y"}, settings);
  expect_tensor(run({1, 1, 5}, counting(5), pool), {1, 1, 3}, {1.5, 3.5, 5});
  expect_tensor(run({1, 1, 1}, {7}, pool), {1, 1, 1}, {7});
}

TEST_F(OnnxRules, ExplicitZerosWinAMaximum) {
  const Bytes nodes = list("pads", {0, 0, 1, 1, 0, 0, 1, 1}) + node("Pad", {"x", "pads"}, {"p"}) +
                      node("MaxPool", {"p"}, {"y"}, window({2, 2}, {2, 2}));
  expect_tensor(run({1, 1, 2, 2}, Floats(4, -1), nodes), {1, 1, 2, 2}, {0, 0, 0, 0});
}

TEST_F(OnnxRules, SamePaddingPutsTheOddCellWhereAsked) {
  const auto convolve = [&](const Bytes& side) {
    const Bytes settings = integers("strides", {2}) + text("auto_pad", side);
    return run({1, 1, 4}, counting(4),
               weights("w", {1, 1, 3}, {1, 1, 1}) + node("Conv", {"x", "w"}, {"y"}, settings));
  };
  expect_tensor(convolve("SAME_UPPER"), {1, 1, 2}, {6, 7});
  expect_tensor(convolve("SAME_LOWER"), {1, 1, 2}, {3, 9});
}

TEST_F(OnnxRules, SoftmaxSpansTheTrailingAxesBeforeOpset13) {
  const Bytes softmax = node("Softmax", {"x"}, {"y"}, integer("axis", 1));
  expect_tensor(run({1, 2, 2}, Floats(4), softmax, 12), {1, 2, 2}, Floats(4, 0.25));
  expect_tensor(run({1, 2, 2}, Floats(4), softmax, 13), {1, 2, 2}, Floats(4, 0.5));
}

TEST_F(OnnxRules, EarlyOpsetsGiveAsAttributesWhatLaterOnesGiveAsInputs) {
  const Bytes early =
      node("Clip", {"x"}, {"a"}, real("max", 3)) +
      node("Pad", {"a"}, {"b"}, integers("pads", {-1, 1}) + real("value", 9)) +
      node("Slice", {"b"}, {"c"}, integers("starts", {1}) + integers("ends", {99})) +
      node("Unsqueeze", {"c"}, {"y"}, integers("axes", {0}));
  const Bytes late =
      weights("top", {}, {3}) + weights("fill", {}, {9}) + list("pads", {-1, 1}) +
      list("zero", {0}) + list("one", {1}) + list("end", {INT64_MAX}) +
      node("Clip", {"x", "", "top"}, {"a"}) + node("Pad", {"a", "pads", "fill"}, {"b"}) +
      node("Slice", {"b", "one", "end"}, {"c"}) + node("Unsqueeze", {"c", "zero"}, {"y"});
  expect_tensor(run({4}, counting(4), early, 7), {1, 3}, {3, 3, 9});
  expect_tensor(run({4}, counting(4), late, 13), {1, 3}, {3, 3, 9});
}

TEST_F(OnnxRules, SlicesBackwardsBetweenExtremeBounds) {
  const Bytes nodes = list("s", {INT64_MAX}) + list("e", {INT64_MIN}) + list("step", {-2}) +
                      node("Slice", {"x", "s", "e", "", "step"}, {"y"});
  expect_tensor(run({5}, counting(5), nodes), {3}, {5, 3, 1});
}

TEST_F(OnnxRules, GatherNdPicksCellsOfTheLeadingAxes) {
  const auto pick = [&](const Shape& cells) {
    return run(
        {2, 3, 2}, counting(12),
        initializer("i", kInt64, {2, 2}, numbers(7, cells)) + node("GatherND", {"x", "i"}, {"y"}));
  };
  expect_tensor(pick({1, 0, 0, -1}), {2, 2}, {7, 8, 5, 6});
  EXPECT_THAT(([&] { pick({0, 3, 0, 0}); }), fails_with("index 3 is outside an axis of 3 cells"));
}

TEST_F(OnnxRules, GemmBecomesOneDenseLayer) {
  const Bytes nodes = weights("b", {2, 3}, counting(6)) + weights("c", {1, 3}, {1, 2, 3}) +
                      node("Gemm", {"x", "b", "c"}, {"y"}, real("alpha", 2) + real("beta", 10));
  expect_tensor(run({1, 2}, {1, 1}, nodes), {1, 3}, {20, 34, 48});
  const Graph graph = build(model({1, 2}, nodes));
  ASSERT_EQ(graph.nodes.size(), 1);
  EXPECT_EQ(op_name(graph.nodes[0].op), "Dense");
}

TEST_F(OnnxRules, BatchNormUsesTheBatchItselfOnlyInTrainingMode) {
  const auto normalize = [&](const Names& outputs, const Bytes& mode, int opset) {
    const Bytes constants = weights("scale", {1}, {3}) + weights("shift", {1}, {1}) +
                            weights("mean", {1}, {1}) + weights("variance", {1}, {4});
    return run({2, 1}, {1, 5},
               constants + node("BatchNormalization", {"x", "scale", "shift", "mean", "variance"},
                                outputs, real("epsilon", 0) + mode),
               opset);
  };
  expect_tensor(normalize({"y"}, "", 15), {2, 1}, {1, 7});
  expect_tensor(normalize({"y", "m", "v"}, integer("training_mode", 1), 15), {2, 1}, {-2, 4});
  expect_tensor(normalize({"y", "m", "v", "saved_m", "saved_v"}, "", 9), {2, 1}, {-2, 4});
}

TEST_F(OnnxRules, GroupNormScalesGroupsBeforeOpset21AndChannelsSince) {
  const auto normalize = [&](const Floats& scale, int opset) {
    const Bytes settings = integer("num_groups", 2) + real("epsilon", 0);
    return run({1, 4, 1}, {0, 2, 0, 8},
               weights("s", {std::ssize(scale)}, scale) +
                   node("GroupNormalization", {"x", "s", "s"}, {"y"}, settings),
               opset);
  };
  expect_tensor(normalize({1, 2}, 18), {1, 4, 1}, {0, 2, 0, 4});
  expect_tensor(normalize({1, 2, 3, 4}, 21), {1, 4, 1}, {0, 4, 0, 8});
}

TEST_F(OnnxRules, ResizeFollowsItsGrid) {
  const Bytes scales = weights("s", {4}, {1, 1, 1, 2});
  const Bytes linear = text("mode", "linear");
  const Bytes corners = linear + text("coordinate_transformation_mode", "align_corners");
  const auto stretch = [&](const Bytes& op, int opset) {
    return run({1, 1, 1, 2}, {0, 12}, scales + op, opset);
  };
  const Shape wide{1, 1, 1, 4};
  expect_tensor(stretch(node("Upsample", {"x", "s"}, {"y"}), 9), wide, {0, 0, 12, 12});
  expect_tensor(stretch(node("Resize", {"x", "s"}, {"y"}, linear), 10), wide, {0, 6, 12, 12});
  expect_tensor(stretch(node("Resize", {"x", "", "s"}, {"y"}, linear), 13), wide, {0, 3, 9, 12});
  expect_tensor(stretch(node("Resize", {"x", "", "s"}, {"y"}, corners), 13), wide, {0, 4, 8, 12});
}

TEST_F(OnnxRules, RefusesByNameWhatItDoesNotImplement) {
  const auto refuses = [&](const Bytes& nodes, const std::string& words) {
    expect_refusal(model({1, 1, 4, 4}, weights("s", {4}, {1, 1, 2, 2}) + nodes), words);
  };
  refuses(node("Relu", {"x"}, {"y"}, real("slope", 1)),
          "layer 'y' (Relu): attribute 'slope' is not");
  refuses(node("Relu", {"x", "s"}, {"y"}), "input 1 ('s') is not supported");
  refuses(node("Elu", {"x"}, {"y"}, integer("alpha", 1)), "'alpha' holds the wrong kind");
  refuses(node("Resize", {"x", "", "s"}, {"y"}, text("mode", "area")), "mode 'area' is not");
  refuses(node("Resize", {"x", "", "x"}, {"y"}), "'scales' is computed at run time");
  refuses(node("MaxPool", {"x"}, {"p", "y"}, window({2, 2}, {2, 2})), "output 1 ('y') is not");
  refuses(node("MaxPool", {"x"}, {"y"}, window({2, 2}, {0, 1}) + integer("ceil_mode", 1)),
          "layer 'y' (MaxPool): the stride is 0");
}

}  // namespace
}  // namespace lamina::testing::onnx
