#include "formats/caffe/nets.h"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;

const std::string kInput = input("x", {1, 2, 4, 4});
const std::string kConv = "convolution_param { num_output: 3 kernel_size: 3 }";

std::string in_place(const std::string& name, const std::string& type, const std::string& blob,
                     const std::string& rest = "") {
  return fmt::format("layer {{ name: '{0}' type: '{1}' bottom: '{2}' top: '{2}' {3} }}\n", name,
                     type, blob, rest);
}

std::string data_layer(const std::string& type, const std::string& settings) {
  return fmt::format("layer {{ name: 'in' type: '{}' top: 'x' top: 'label' {} }}\n", type,
                     settings);
}

void expect_refused(const std::string& text, const std::string& message,
                    const OpenOptions& options = {}) {
  EXPECT_THAT([&] { import_text(text, "", options); }, fails_with(message)) << text;
}

TEST(CaffeDefinition, DescribesEachLayer) {
  const Graph graph = import_text(kInput + layer("conv", "Convolution", "x", kConv) +
                                  in_place("relu", "ReLU", "conv"))
                          .graph;
  ASSERT_THAT(names(graph.layers), ElementsAre("input", "conv", "relu"));
  EXPECT_EQ(graph.layers[0].type, "Input");
  EXPECT_EQ(graph.layers[1].parameters, 3 * 2 * 3 * 3 + 3);
  EXPECT_THAT(graph.layers[2].inputs, ElementsAre("conv"));
  EXPECT_THAT(names(graph.layers[2].outputs), ElementsAre("conv"));
  EXPECT_EQ(graph.layers[2].outputs[0].shape, (Shape{1, 3, 2, 2}));
}

TEST(CaffeDefinition, ReadsTheV1Syntax) {
  const Graph graph = import_text(R"(
      input: "x" input_dim: 1 input_dim: 2 input_dim: 4 input_dim: 4
      layers { name: "a" type: CONVOLUTION bottom: "x" top: "a" blobs_lr: 1 weight_decay: 0
               param: "w" convolution_param { num_output: 2 kernel_size: 1 } }
      layers { name: "b" type: 4 bottom: "a" top: "b"
               param: "w" convolution_param: { num_output: 2 kernel_size: 1 } }
      layers { name: "c" type: HINGE_LOSS bottom: "b" top: "c" include { phase: TRAIN } })")
                          .graph;
  ASSERT_THAT(names(graph.layers), ElementsAre("input", "a", "b"));
  EXPECT_EQ(graph.layers[2].type, "Convolution");
  EXPECT_EQ(graph.layers[2].parameters, 2);
}

TEST(CaffeDefinition, FollowsIncludeAndExcludeRules) {
  const auto kept = [](const std::string& rules) {
    return import_text(kInput + "state { level: 2 stage: 'a' }" + layer("y", "ReLU", "x", rules))
               .graph.layers.size() == 2;
  };
  EXPECT_TRUE(kept("include { phase: TRAIN } include { phase: TEST }"));
  EXPECT_TRUE(kept("exclude { phase: TRAIN }"));
  EXPECT_TRUE(kept("include { min_level: 2 max_level: 2 stage: 'a' not_stage: 'b' }"));
  EXPECT_FALSE(kept("include { phase: TRAIN }"));
  EXPECT_FALSE(kept("exclude { phase: TEST }"));
  EXPECT_FALSE(kept("include { phase: TEST min_level: 3 }"));
  EXPECT_FALSE(kept("include { max_level: 1 }"));
  EXPECT_FALSE(kept("include { stage: 'a' stage: 'b' }"));
  EXPECT_FALSE(kept("include { not_stage: 'a' }"));
  EXPECT_THAT([&] { kept("include { } exclude { }"); }, fails_with("both include and exclude"));
}

TEST(CaffeDefinition, ReadersSeeTheLatestWriterAndOutputsAreInNameOrder) {
  const Graph graph = import_text(input("x", {1}) + layer("z", "Power", "x") +
                                  in_place("twice", "Power", "x", "power_param { scale: 2 }") +
                                  layer("a", "Power", "x") + layer("unwanted", "ReLU", "x") +
                                  "layer { name: 'hush' type: 'Silence' bottom: 'unwanted' }")
                          .graph;
  ASSERT_THAT(names(graph.outputs), ElementsAre("a", "z"));
  const std::vector<Tensor> outputs = run_graph(graph, {{3}});
  EXPECT_THAT(floats(outputs[0]), ElementsAre(6));
  EXPECT_THAT(floats(outputs[1]), ElementsAre(3));
}

TEST(CaffeDefinition, CountsDataAsCaffeDoes) {
  const auto network = open_text(
      data_layer("MemoryData",
                 "memory_data_param { batch_size: 1 channels: 2 height: 3 width: 1 }") +
      in_place("relu", "ReLU", "x") + layer("sum", "Eltwise", "x", "bottom: 'x' loss_weight: 1") +
      layer("prob", "Softmax", "sum"));
  ASSERT_THAT(names(network->info().inputs), ElementsAre("x"));
  const ImportedGraph imported = network->build({{"x", {4, 2, 3, 1}}});
  EXPECT_THAT(names(imported.graph.outputs), ElementsAre("prob"));
  // The labels, four tops, and a Split with two tops after each of relu and sum.
  EXPECT_EQ(imported.caffe_data_bytes, 4 * (4 + 8 * 24));
}

TEST(CaffeDefinition, TakesShapesFromDataLayers) {
  const auto shape = [](const std::string& type, const std::string& settings) {
    const auto network = open_text(data_layer(type, settings) + layer("y", "ReLU", "x"));
    return to_string(network->info().inputs.front().shape);
  };
  EXPECT_EQ(shape("Data", "data_param { batch_size: 8 source: 'db' backend: LMDB }"), "8x?x?x?");
  EXPECT_EQ(shape("Data", "transform_param { crop_size: 7 mean_value: [1, 2, 3] }"), "1x3x7x7");
  EXPECT_EQ(shape("ImageData", "image_data_param { new_height: 4 new_width: 5 is_color: false }"),
            "1x1x4x5");
  EXPECT_EQ(shape("DummyData", "dummy_data_param { num: 1 channels: 2 height: 3 width: 4 }"),
            "1x2x3x4");
  EXPECT_EQ(shape("Input", "input_param { shape { dim: [2, 3] } }"), "2x3");
}

TEST(CaffeDefinition, KeepsTheTransform) {
  const auto transform = [](const std::string& settings) {
    return open_text(data_layer("Data", settings) + layer("y", "ReLU", "x"))->info().transform;
  };
  EXPECT_FALSE(transform(""));
  const auto current =
      transform("transform_param { scale: 0.5 mean_value: [1, 2, 3] mirror: true }");
  EXPECT_EQ(current.value().scale, 0.5);
  EXPECT_THAT(current.value().mean_values, ElementsAre(1, 2, 3));
  const auto old = transform("data_param { crop_size: 9 mean_file: 'mean.binaryproto' }");
  EXPECT_EQ(old.value().crop_size, 9);
  EXPECT_EQ(old.value().mean_file, "mean.binaryproto");
}

TEST(CaffeDefinition, LabelsAreInputsOnlyWhenNeeded) {
  const std::string text = data_layer("Data", "data_param { batch_size: 5 }") +
                           layer("y", "ReLU", "x") +
                           layer("hits", "Accuracy", "y", "bottom: 'label'");
  EXPECT_EQ(open_text(text)->info().inputs.at(1).shape, Shape{5});
  EXPECT_THAT(names(open_text(text, "", {.outputs = {"y"}})->info().inputs), ElementsAre("x"));
}

TEST(CaffeDefinition, CutsOffWhatIsNotNeeded) {
  const std::string text =
      kInput + layer("conv", "Convolution", "x", kConv) + in_place("relu", "ReLU", "conv") +
      layer("abs", "AbsVal", "conv") + layer("up", "LSTM", "abs") +
      layer("box", "Python", "up", "python_param { sizes: [1, 2] clip: true }") +
      layer("y", "TanH", "box");
  expect_refused(text, "unsupported ops: LSTM in 'up'; Python in 'box'");
  EXPECT_THAT(names(import_text(text, "", {.outputs = {"conv"}}).graph.layers),
              ElementsAre("input", "conv", "relu"));

  const Graph middle = import_text(text, "", {.inputs = {"conv"}, .outputs = {"abs"}}).graph;
  EXPECT_THAT(names(middle.layers), ElementsAre("conv", "abs"));
  EXPECT_EQ(middle.shape(middle.inputs.at(0).value), (Shape{1, 3, 2, 2}));
  EXPECT_EQ(open_text(text, "", {.inputs = {"box"}})->info().inputs.at(0).shape,
            Shape(4, kFreeDim));

  expect_refused(text, "no blob named 'nope'", {.outputs = {"nope"}});
  expect_refused(text, "such as its top 'conv'", {.outputs = {"relu"}});
  expect_refused(text, "no output depends on the input 'abs'",
                 {.inputs = {"abs"}, .outputs = {"conv"}});
}

TEST(CaffeDefinition, RefusesUnknownFieldsByName) {
  const std::string harmless = "param { lr_mult: 1 } relu_param { engine: CUDNN }";
  EXPECT_EQ(import_text(kInput + layer("y", "ReLU", "x", harmless)).graph.layers.size(), 2);
  const std::string fork = layer("b", "Dropout", "a", "dropout_param { scale_train: false }");
  expect_refused(kInput + layer("a", "ReLU", "x") + fork + layer("c", "ReLU", "b"),
                 "layer 'b' (Dropout): line 3: the field 'scale_train' is unknown");
  expect_refused(kInput + "half: true\n" + layer("y", "ReLU", "x"), "line 2: the field 'half'");
  expect_refused(kInput + layer("y", "ReLU", "x") + "half: true", "line 3: the field 'half'");
  expect_refused(kInput + "layer: [{ include { phase: TRAIN } }, { type: 'ReLU' odd: 1 }]",
                 "the field 'odd'");
}

TEST(CaffeDefinition, ExplainsWhatIsWrongWithTheFile) {
  const std::string relu = layer("y", "ReLU", "x");
  expect_refused(kInput + "layer { name: }", "net.prototxt: line 2");
  expect_refused(kInput + "layers { layer { name: 'a' type: 'conv' } }", "V0");
  expect_refused(kInput + relu + "layers { }", "mixes");
  expect_refused("net: 'train.prototxt' base_lr: 0.1 solver_mode: GPU", "this is a solver");
  expect_refused("# nothing\n", "no layer");
  expect_refused(std::string("\xFF\xFEn\0a\0", 6), "UTF-16");
  expect_refused(relu, "layer 'y' (ReLU) reads 'x'");
  expect_refused(kInput + relu + relu, "writes 'y', which exists already");
  expect_refused("input: 'x' input_dim: 1 " + relu, "four for each input");
  expect_refused(input("x", {1, 0}) + relu, "layer 'input' (Input): shape 1x0 has no elements");
  expect_refused(input("x", Shape(4, 1 << 20)) + relu, "layer 'input' (Input): shape 1048576x");
  std::string nested;
  for (int depth = 0; depth < 100'000; ++depth) nested += "a { ";
  expect_refused(nested, "too deep");
}

TEST(CaffeDefinition, ReadsTextAsEditorsSaveIt) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const Graph graph =
        import_text("\xEF\xBB\xBF# réseau" + end + "input: 'x'\tinput_shape { dim: 1 }" + end +
                    end + "# 层" + end + layer("größe", "ReLU", "x"))
            .graph;
    EXPECT_THAT(names(graph.outputs), ElementsAre("größe"));
  }
}

TEST(CaffeDefinition, LoadsAVeryDeepNetwork) {
  std::string text = kInput;
  for (int index = 0; index < 10'000; ++index) {
    text += in_place(std::to_string(index), "Scale", "x", "param { lr_mult: 1 }");
  }
  EXPECT_EQ(import_text(text).seeded_layers.size(), 10'000);
}

// Whatever the settings, a layer either runs or is refused with an Error.
TEST(CaffeDefinition, SurvivesRandomSettings) {
  const std::vector<std::array<std::string, 2>> layers{
      {"Convolution", "convolution_param { num_output: 2 kernel_size: # group: # axis: # }"},
      {"Pooling", "pooling_param { kernel_size: # stride: # pad: # }"},
      {"InnerProduct", "inner_product_param { num_output: 2 axis: # }"},
      {"Scale", "scale_param { axis: # num_axes: # bias_term: true }"},
      {"Scale", "bottom: 'other' scale_param { axis: # bias_term: true }"},
      {"Reshape", "reshape_param { shape { dim: [#, #] } axis: # num_axes: # }"},
      {"Flatten", "flatten_param { axis: # end_axis: # }"},
      {"Slice", "top: 'z' slice_param { axis: # slice_point: # }"},
      {"Crop", "bottom: 'other' crop_param { axis: # offset: # }"},
      {"Permute", "permute_param { order: [#, #] }"},
      {"Accuracy", "bottom: 'other' accuracy_param { axis: # top_k: # }"},
      {"SoftmaxWithLoss", "bottom: 'other' softmax_param { axis: # }"},
      {"Axpy", "bottom: 'other' bottom: 'other'"},
      {"BatchNorm", "batch_norm_param { use_global_stats: # }"},
      {"LRN", "lrn_param { local_size: # norm_region: # }"},
      {"PReLU", ""},
      {"MVN", ""},
  };
  constexpr std::array<int64_t, 9> kNumbers{-2, -1, 0, 0, 1, 1, 2, 3, 2147483647};
  std::mt19937 random(1);
  const auto any_shape = [&] { return Shape(random() % 5, 1 + random() % 3); };
  int ran = 0;
  for (int round = 0; round < 1000; ++round) {
    auto [type, settings] = layers[round % layers.size()];
    for (size_t at = 0; (at = settings.find('#')) != std::string::npos;) {
      settings.replace(at, 1, std::to_string(kNumbers.at(random() % kNumbers.size())));
    }
    const Shape x = any_shape();
    const Shape other = any_shape();
    try {
      const Graph graph =
          import_text(input("x", x) + input("other", other) + layer("y", type, "x", settings))
              .graph;
      reference::evaluate(graph, {random_tensor(x, random), random_tensor(other, random)});
      ++ran;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("net.prototxt: ")) << settings;
    }
  }
  EXPECT_GT(ran, 100);
}

}  // namespace
}  // namespace lamina::testing
