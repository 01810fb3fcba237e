#include <limits>

#include "formats/caffe/nets.h"

namespace lamina::testing {
namespace {

using Floats = std::vector<float>;

struct Operand {
  Shape shape;
  Floats values;
};

// Runs one layer "y" on inputs "x0", "x1" and so on.
std::vector<Tensor> run_layer(const std::string& type, std::string settings,
                              const std::vector<Operand>& bottoms,
                              const std::vector<std::string>& blobs = {}) {
  std::string text;
  std::vector<Floats> values;
  for (const Operand& bottom : bottoms) {
    const std::string name = "x" + std::to_string(values.size());
    text += input(name, bottom.shape);
    if (!values.empty()) settings += " bottom: '" + name + "'";
    values.push_back(bottom.values);
  }
  const ImportedGraph imported =
      import_text(text + layer("y", type, "x0", settings), trained("y", blobs));
  EXPECT_THAT(imported.seeded_layers, ::testing::IsEmpty());
  return run_graph(imported.graph, values);
}

Floats result(const std::string& type, const std::string& settings,
              const std::vector<Operand>& bottoms, const std::vector<std::string>& blobs = {}) {
  return floats(run_layer(type, settings, bottoms, blobs).front());
}

Shape shape_after(const std::string& type, const std::string& settings, const Shape& shape) {
  const Graph graph = import_text(input("x", shape) + layer("y", type, "x", settings)).graph;
  return graph.shape(graph.outputs.front().value);
}

Floats pooled(const std::string& settings, const Floats& row) {
  return result("Pooling", "pooling_param { kernel_h: 1 stride_h: 1 " + settings + " }",
                {{{1, 1, 1, std::ssize(row)}, row}});
}

TEST(CaffeBatchNorm, DividesTheSumsByTheFactor) {
  EXPECT_THAT(result("BatchNorm", "", {{{1, 1, 1, 1}, {5}}},
                     {blob({1}, {4}), blob({1}, {16}), blob({1}, {4})}),
              near({4 / std::sqrt(4.00001F)}));
}

TEST(CaffeBatchNorm, TakesAFactorOfZeroForNoStatistics) {
  EXPECT_THAT(result("BatchNorm", "batch_norm_param { eps: 4 }", {{{1, 1}, {5}}},
                     {blob({1}, {4}), blob({1}, {16}), blob({1}, {0})}),
              near({2.5}));
}

TEST(CaffeBatchNorm, UsesTheBatchWhenAsked) {
  for (const char* settings : {"batch_norm_param { use_global_stats: false eps: 3 }",
                               "phase: TRAIN batch_norm_param { eps: 3 }"}) {
    EXPECT_THAT(result("BatchNorm", settings, {{{2, 1, 1, 1}, {1, 3}}},
                       {blob({1}, {9}), blob({1}, {9}), blob({1}, {1})}),
                near({-0.5, 0.5}));
  }
}

TEST(CaffePooling, RoundsUpUnlessToldOtherwise) {
  const auto size = [](const std::string& mode, int64_t side) {
    return shape_after("Pooling", "pooling_param { kernel_size: 3 stride: 2 " + mode + " }",
                       {1, 1, side, side})[2];
  };
  EXPECT_EQ(size("", 112), 56);
  EXPECT_EQ(size("ceil_mode: true", 112), 56);
  EXPECT_EQ(size("ceil_mode: false", 112), 55);
  EXPECT_EQ(size("round_mode: FLOOR", 112), 55);
  EXPECT_EQ(size("", 2), 1);
}

TEST(CaffePooling, DropsAnEmptyWindowOnlyWithPadding) {
  EXPECT_EQ(pooled("kernel_w: 1 stride_w: 2", {1, 2, 3, 4, 5, 6}),
            (Floats{1, 3, 5, std::numeric_limits<float>::lowest()}));
  EXPECT_EQ(pooled("kernel_w: 2 stride_w: 2 pad_w: 1", {-1, -2, -3, -4, -5}), (Floats{-1, -2, -4}));
  // Padding on one axis clips the other too.
  EXPECT_EQ(shape_after("Pooling", "pooling_param { kernel_h: 3 kernel_w: 1 stride: 2 pad_h: 1 }",
                        {1, 1, 5, 6}),
            (Shape{1, 1, 3, 3}));
}

TEST(CaffePooling, AveragesOverPaddingButNotOverhang) {
  EXPECT_THAT(pooled("pool: AVE kernel_w: 3 stride_w: 2 pad_w: 1", {3, 3, 3, 3}),
              near({2, 3, 1.5}));
  EXPECT_THAT(result("Pooling", "pooling_param { pool: AVE global_pooling: true }",
                     {{{1, 2, 1, 2}, {1, 2, 3, 5}}}),
              near({1.5, 4}));
}

TEST(CaffeConvolution, ReadsEachFormOfItsWindow) {
  const auto shape = [](const std::string& settings) {
    return shape_after("Convolution", "convolution_param { num_output: 4 " + settings + " }",
                       {1, 2, 9, 9});
  };
  EXPECT_EQ(shape("kernel_size: 3 dilation: 2 group: 2"), (Shape{1, 4, 5, 5}));
  EXPECT_EQ(shape("kernel_size: [1, 3] stride: [1, 2] pad: [0, 1]"), (Shape{1, 4, 9, 5}));
  EXPECT_EQ(shape("kernel_h: 7 kernel_w: 1 pad_h: 3"), (Shape{1, 4, 9, 9}));
}

TEST(CaffeConvolution, HasABiasByDefault) {
  EXPECT_THAT(result("ConvolutionDepthwise", "convolution_param { num_output: 2 kernel_size: 1 }",
                     {{{1, 2, 1, 1}, {1, 2}}}, {blob({2, 1, 1, 1}, {3, 4}), blob({2}, {10, 20})}),
              near({13, 28}));
}

TEST(CaffeInnerProduct, FlattensFromItsAxisAndMayBeTransposed) {
  const Operand x{{1, 2, 2}, {1, 2, 3, 4}};
  const std::string settings = "inner_product_param { num_output: 2 bias_term: false axis: 2 ";
  EXPECT_THAT(result("InnerProduct", settings + "}", {x}, {blob({2, 2}, {1, 10, 0, 1})}),
              near({21, 2, 43, 4}));
  EXPECT_THAT(
      result("InnerProduct", settings + "transpose: true }", {x}, {blob({2, 2}, {1, 10, 0, 1})}),
      near({1, 12, 3, 34}));
}

TEST(CaffeScale, LinesUpFromItsAxis) {
  const Operand x{{2, 2, 2}, Floats(8, 1)};
  EXPECT_THAT(result("Scale", "scale_param { bias_term: true }", {x},
                     {blob({2}, {2, 3}), blob({2}, {10, 20})}),
              near({12, 12, 23, 23, 12, 12, 23, 23}));
  EXPECT_THAT(result("Scale", "scale_param { axis: 0 }", {x, {{2, 2}, {1, 2, 3, 4}}}),
              near({1, 1, 2, 2, 3, 3, 4, 4}));
  EXPECT_THAT(result("Bias", "bias_param { num_axes: 0 }", {x}, {blob({}, {2})}),
              near(Floats(8, 3)));
  EXPECT_THAT(result("Bias", "bias_param { num_axes: -1 }", {x}, {blob({2, 2}, {1, 2, 3, 4})}),
              near({2, 3, 4, 5, 2, 3, 4, 5}));
}

TEST(CaffeLrn, DividesAlphaAndIgnoresKWithinAChannel) {
  const std::string settings = "lrn_param { local_size: 3 alpha: 9 beta: 1 k: 2 ";
  const Operand x{{1, 1, 1, 1}, {2}};
  EXPECT_THAT(result("LRN", settings + "}", {x}), near({2.F / 14}));
  EXPECT_THAT(result("LRN", settings + "norm_region: WITHIN_CHANNEL }", {x}), near({2.F / 5}));
}

TEST(CaffeEltwise, CombinesAnyNumberOfBottoms) {
  const std::vector<Operand> x{{{2}, {1, 5}}, {{2}, {2, 4}}, {{2}, {3, 3}}};
  EXPECT_THAT(result("Eltwise", "eltwise_param { coeff: [1, -1, 2] }", x), near({5, 7}));
  EXPECT_THAT(result("Eltwise", "eltwise_param { operation: 0 }", x), near({6, 60}));
  EXPECT_THAT(result("Eltwise", "eltwise_param { operation: MAX }", x), near({3, 5}));
  EXPECT_THAT([&] { result("Eltwise", "", {x[0], {{1}, {1}}}); }, fails_with("shapes 2 and 1"));
  EXPECT_THAT([&] { result("Eltwise", "eltwise_param { operation: PROD coeff: [1, 1, 1] }", x); },
              fails_with("PROD takes no coeff"));
}

TEST(CaffeLayers, ComputeTheirFormulas) {
  struct Case {
    std::string type;
    std::string settings;
    Floats expected;
  };
  const auto sigmoid = [](float x) { return 1 / (1 + std::exp(-x)); };
  const std::vector<Case> cases{
      {"AbsVal", "", {1, 7}},
      {"BNLL", "", {std::log1p(std::exp(-1.F)), std::log1p(std::exp(7.F))}},
      {"Clip", "clip_param { min: -0.5 max: 2 }", {-0.5, 2}},
      {"Dropout", "dropout_param { dropout_ratio: 0.3 }", {-1, 7}},
      {"ELU", "elu_param { alpha: 2 }", {2 * std::expm1(-1.F), 7}},
      {"Exp", "exp_param { base: 4 scale: 0.25 shift: -0.75 }", {0.25, 4}},
      {"Log", "log_param { base: 2 scale: 0.5 shift: 4.5 }", {2, 3}},
      {"MVN", "mvn_param { across_channels: true eps: 4 }", {-0.5, 0.5}},
      {"Power", "power_param { power: 2 scale: 2 shift: 1 }", {1, 225}},
      {"ReLU", "relu_param { negative_slope: 0.1 }", {-0.1F, 7}},
      {"ReLU6", "", {0, 6}},
      {"Sigmoid", "", {sigmoid(-1), sigmoid(7)}},
      {"Softmax", "", {sigmoid(-8), sigmoid(8)}},
      {"Swish", "", {-sigmoid(-1), 7 * sigmoid(7)}},
      {"Swish", "swish_param { beta: 0.5 }", {-sigmoid(-0.5), 7 * sigmoid(3.5)}},
      {"TanH", "", {std::tanh(-1.F), std::tanh(7.F)}},
      {"Threshold", "threshold_param { threshold: -1 }", {0, 1}},
      {"Tile", "tile_param { tiles: 2 }", {-1, 7, -1, 7}},
  };
  const Operand x{{1, 2, 1, 1}, {-1, 7}};
  for (const Case& each : cases) {
    EXPECT_THAT(result(each.type, each.settings, {x}), near(each.expected)) << each.type;
  }
  EXPECT_THAT(result("PReLU", "", {x}, {blob({2}, {2, 3})}), near({-2, 7}));
  EXPECT_THAT(result("PReLU", "prelu_param { channel_shared: true }", {x}, {blob({}, {3})}),
              near({-3, 7}));
  EXPECT_THAT(result("Axpy", "", {{{1, 2}, {2, 3}}, x, x}), near({-3, 28}));
}

TEST(CaffeLayers, MoveElements) {
  const Operand x{{1, 6, 1, 1}, {0, 1, 2, 3, 4, 5}};
  const Operand plane{{1, 1, 2, 3}, x.values};
  const Operand corner{{1, 1, 1, 2}, {0, 0}};
  EXPECT_EQ(result("Crop", "", {plane, corner}), (Floats{0, 1}));
  EXPECT_EQ(result("Crop", "crop_param { offset: 1 }", {plane, corner}), (Floats{4, 5}));
  EXPECT_EQ(result("Crop", "crop_param { offset: [1, 0] }", {plane, corner}), (Floats{3, 4}));
  EXPECT_EQ(result("Permute", "permute_param { order: 3 }", {plane}), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(result("ShuffleChannel", "shuffle_channel_param { group: 2 }", {x}),
            (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(result("Concat", "concat_param { concat_dim: 3 }", {plane, {{1, 1, 2, 1}, {8, 9}}}),
            (Floats{0, 1, 2, 8, 3, 4, 5, 9}));
  EXPECT_EQ(floats(run_layer("Slice", "top: 'z'", {x})[1]), (Floats{3, 4, 5}));
  EXPECT_EQ(floats(run_layer("Slice", "top: 'z' slice_param { slice_point: 5 }", {x})[1]),
            Floats{5});
}

TEST(CaffeLayers, Reshape) {
  const auto reshaped = [](const std::string& settings) {
    return shape_after("Reshape", "reshape_param { " + settings + " }", {2, 3, 4});
  };
  EXPECT_EQ(reshaped("shape { dim: [0, -1, 2] }"), (Shape{2, 6, 2}));
  EXPECT_EQ(reshaped("shape { dim: [0, 2, -1] } axis: 1"), (Shape{2, 3, 2, 2}));
  EXPECT_EQ(reshaped("shape { dim: 1 } axis: -1 num_axes: 0"), (Shape{2, 3, 4, 1}));
  EXPECT_EQ(shape_after("Flatten", "", {2, 3, 4}), (Shape{2, 12}));
  EXPECT_EQ(shape_after("Flatten", "flatten_param { axis: 0 end_axis: -2 }", {2, 3, 4}),
            (Shape{6, 4}));
}

TEST(CaffeScoring, HalvesTheSquaredDistanceOfEachItem) {
  EXPECT_FLOAT_EQ(result("EuclideanLoss", "", {{{2, 1}, {1, 5}}, {{2}, {2, 2}}})[0], 2.5);
}

TEST(CaffeScoring, NormalisesTheLoss) {
  const auto loss = [](const std::string& settings) {
    return result("SoftmaxWithLoss", "loss_param { " + settings + " }",
                  {{{1, 2, 3}, Floats(6, 0)}, {{3}, {0, 1, 255}}})[0] /
           std::log(2.F);
  };
  EXPECT_FLOAT_EQ(loss("ignore_label: 255"), 1);
  EXPECT_FLOAT_EQ(loss("ignore_label: 255 normalization: FULL"), 2.F / 3);
  EXPECT_FLOAT_EQ(loss("ignore_label: 255 normalize: false"), 2);
  EXPECT_FLOAT_EQ(loss("normalization: NONE"), 2 + 126);  // no such class: -log2(FLT_MIN)
}

TEST(CaffeScoring, CountsRightPredictions) {
  const std::vector<Operand> x{{{4, 3}, {3, 2, 1, 3, 2, 1, 3, 2, 1, 5, 5, 0}}, {{4}, {0, 1, 2, 0}}};
  EXPECT_THAT(result("Accuracy", "", x), near({0.25}));
  EXPECT_THAT(result("Accuracy", "accuracy_param { top_k: 2 }", x), near({0.75}));
  EXPECT_THAT(result("Accuracy", "accuracy_param { top_k: 2 ignore_label: 2 }", x), near({1}));
}

TEST(CaffeLayers, NormalizeDividesByTheLength) {
  const Operand x{{1, 2, 1, 2}, {3, 0, 4, 12}};
  EXPECT_THAT(floats(run_layer("Normalize", "", {x}, {blob({}, {13})})[0]), near({3, 0, 4, 12}));
  const std::string by_pixel = "norm_param { across_spatial: false channel_shared: false }";
  EXPECT_THAT(floats(run_layer("Normalize", by_pixel, {x}, {blob({2}, {10, 20})})[0]),
              near({6, 0, 16, 20}));
}

TEST(CaffeLayers, PriorsHaveWholeSizesAndEachRatioOnce) {
  const std::string settings =
      "prior_box_param { min_size: 2.9 max_size: 8.5 aspect_ratio: [4, 0.25, 1] }";
  const Floats priors =
      floats(run_layer("PriorBox", settings, {{{1, 1, 1, 1}, {0}}, {{1, 1, 4, 4}, Floats(16)}})[0]);
  Floats expected{.25, .25, .75, .75, 0, 0, 1, 1, 0, .375, 1, .625, .375, 0, .625, 1};
  expected.resize(32, 0.1F);
  EXPECT_THAT(priors, near(expected));
}

TEST(CaffeLayers, InterpCropsAndKeepsTheCorners) {
  const Operand x{{1, 1, 2, 4}, {9, 9, 9, 9, 9, 0, 6, 3}};
  EXPECT_THAT(
      floats(run_layer("Interp", "interp_param { pad_beg: -1 shrink_factor: 2 zoom_factor: 3 }",
                       {x})[0]),
      near({0, 4, 5, 3}));
}

TEST(CaffeLayers, BatchReindexRefusesRowsThatAreNotThere) {
  const auto pick = [](float row) {
    return floats(run_layer("BatchReindex", "", {{{2, 1}, {5, 6}}, {{1}, {row}}})[0]);
  };
  EXPECT_THAT(pick(1), near({6}));
  for (const float row : {-1.F, 2.F}) EXPECT_THAT([&] { pick(row); }, fails_with("is outside"));
}

TEST(CaffeLayers, NameTheLayerWithABadSetting) {
  const std::vector<std::array<std::string, 3>> cases{
      {"Convolution", "convolution_param { num_output: 1 kernel_size: 1 stride: 0 }",
       "stride is 0"},
      {"Convolution", "convolution_param { num_output: 1 }", "kernel size is 0"},
      {"Convolution", "convolution_param { kernel_size: 1 }", "num_output"},
      {"Convolution", "convolution_param { num_output: 2 kernel_size: 1 group: 0 }", "0 groups"},
      {"Convolution", "convolution_param { num_output: 4000000000 kernel_size: 16000000 }",
       "too many elements"},
      {"Convolution", "convolution_param { num_output: 1 kernel_size: 1 kernel_h: 1 }", "both"},
      {"Pooling", "pooling_param { kernel_size: 2 stride: 0 }", "stride is 0"},
      {"Pooling", "pooling_param { kernel_size: 2 pad: 2 }", "padding is 2"},
      {"Pooling", "pooling_param { kernel_size: 9 }", "spans 9"},
      {"Pooling", "pooling_param { kernel_size: 2 ceil_mode: true round_mode: FLOOR }",
       "contradict"},
      {"Pooling", "pooling_param { kernel_size: 2 } top: 'mask'", "2 tops, expected 1"},
      {"LRN", "lrn_param { local_size: 4 }", "odd"},
      {"Reshape", "reshape_param { shape { dim: [5, -1] } }", "cannot reshape"},
      {"Scale", "scale_param { num_axes: 4 }", "num_axes is 4"},
      {"Slice", "top: 'z' slice_param { slice_point: 7 }", "slice_point"},
      {"Eltwise", "", "expected at least 2"},
      {"ArgMax", "argmax_param { axis: 1 top_k: 3 }", "top_k is 3, expected 1 to 2"},
      {"Interp", "", "it has no size"},
      {"Interp", "interp_param { shrink_factor: 0 }", "below 1"},
      {"SPP", "spp_param { pyramid_height: 99 }", "pyramid_height is 99"},
  };
  for (const auto& each : cases) {
    const auto attempt = [&] { shape_after(each[0], each[1], {1, 2, 4, 4}); };
    EXPECT_THAT(attempt, fails_with("net.prototxt: layer 'y' (" + each[0] + ")"));
    EXPECT_THAT(attempt, fails_with(each[2]));
  }
}

}  // namespace
}  // namespace lamina::testing
