#include "formats/onnx/writing.h"

namespace lamina::testing::onnx {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

using OnnxModel = OnnxTest;

Bytes add_weights() { return node("Add", {"x", "w"}, {"y"}); }

// Convolution, ReLU, and a flattening by shape arithmetic as exporters write it.
Bytes small_network() {
  return model({kFreeDim, 1, kFreeDim, kFreeDim},
               weights("w", {2, 1, 1, 1}, {1, -1}) + list("rest", {-1}) + input("w", {2, 1, 1, 1}) +
                   node("Conv", {"x", "w"}, {"c"}, field(3, "conv") + integers("strides", {2, 2})) +
                   node("Relu", {"c"}, {"17"}) + node("Shape", {"17"}, {"n"}, integer("end", 1)) +
                   node("Concat", {"n", "rest"}, {"to"}, integer("axis", 0)) +
                   node("Reshape", {"17", "to"}, {"y"}));
}

TEST_F(OnnxModel, FoldsShapeArithmeticForEachInputShape) {
  const auto network = open(small_network());
  ASSERT_EQ(network->info().inputs.size(), 1);
  EXPECT_THAT(network->info().inputs[0].shape, ElementsAre(kFreeDim, 1, kFreeDim, kFreeDim));
  for (const int64_t batch : {1, 5}) {
    const Graph graph = network->build({{"x", {batch, 1, 2 * batch, 6}}}).graph;
    EXPECT_THAT(graph.shape(graph.outputs[0].value), ElementsAre(batch, 6 * batch));
    EXPECT_EQ(graph.nodes.size(), 3);
  }
}

TEST_F(OnnxModel, ListsOnlyTheLayersThatRun) {
  const Graph graph = open(small_network())->build({{"x", {1, 1, 4, 4}}}).graph;
  ASSERT_EQ(graph.layers.size(), 3);
  EXPECT_EQ(graph.layers[0].name, "conv");
  EXPECT_EQ(graph.layers[0].type, "Conv");
  EXPECT_EQ(graph.layers[0].parameters, 2);
  EXPECT_THAT(graph.layers[0].inputs, ElementsAre("x"));
  EXPECT_EQ(graph.layers[0].outputs.at(0).name, "c");
  EXPECT_THAT(graph.layers[0].outputs.at(0).shape, ElementsAre(1, 2, 2, 2));
  EXPECT_EQ(graph.layers[1].name, "Relu_17");
  EXPECT_EQ(graph.layers[2].name, "y");
}

TEST_F(OnnxModel, CountsSharedWeightsOnce) {
  const Graph graph =
      build(model({3}, weights("w", {3}, {1, 2, 3}) + node("Neg", {"w"}, {"v"}) +
                           node("Mul", {"x", "v"}, {"a"}) + node("Mul", {"a", "w"}, {"y"})));
  ASSERT_EQ(graph.layers.size(), 2);
  EXPECT_EQ(graph.layers[0].parameters, 3);
  EXPECT_EQ(graph.layers[1].parameters, 0);
}

TEST_F(OnnxModel, LeavesLargeWeightsInTheFileThroughCastsAndTransposes) {
  constexpr uint16_t kTwo = 0x4000;
  const Bytes halves = field(9, raw(std::vector<uint16_t>(20'000, kTwo)));
  const Graph graph = build(model(
      {200, 100}, initializer("h", kHalf, {100, 200}, halves) + node("Identity", {"h"}, {"i"}) +
                      node("Cast", {"i"}, {"f"}, integer("to", kFloat)) +
                      node("Transpose", {"f"}, {"w"}) + add_weights()));
  ASSERT_EQ(graph.nodes.size(), 1);
  const Tensor& folded = *graph.constant(graph.nodes[0].inputs[1]);
  Floats values(20'000);
  folded.read(0, std::span(values));
  EXPECT_EQ(values, Floats(20'000, 2));
  folder().write("model.onnx", "");
  EXPECT_THAT([&] { folded.data(); }, fails_with("changed after it was loaded"));
}

TEST_F(OnnxModel, ReadsEveryEncodingOfATensor) {
  const auto unpacked = [](float value) { return varint(4 << 3 | 5) + raw(Floats{value}); };
  const auto packed = [](const Floats& values) { return field(4, raw(values)); };
  for (const Bytes& data : {field(9, raw(Floats{1, 2})), packed({1, 2}), unpacked(1) + unpacked(2),
                            packed({1}) + packed({2}), packed({1}) + unpacked(2)}) {
    expect_tensor(run({2}, {0, 0}, initializer("w", kFloat, {2}, data) + add_weights()), {2},
                  {1, 2});
  }
  const Bytes halves = initializer("h", kHalf, {2}, numbers(5, {0x3C00, 0xC000})) +
                       node("CastLike", {"h", "x"}, {"w"});
  expect_tensor(run({2}, {0, 0}, halves + add_weights()), {2}, {1, -2});
}

TEST_F(OnnxModel, NamesATensorWhoseDataDoesNotFitItsShape) {
  const auto with = [](const Bytes& tensor) { return model({1}, tensor + add_weights()); };
  expect_refusal(with(weights("w", {1'000'000}, {1})), "tensor 'w': it has 4 bytes of data");
  expect_refusal(with(initializer("w", kInt64, {1LL << 40}, number(7, 1))), "'w': it has 1 values");
  expect_refusal(with(weights("w", {1LL << 32, 1LL << 32}, {})), "tensor 'w': shape 4294967296x");
  expect_refusal(with(weights("w", {-1}, {1})), "tensor 'w': shape ? has a negative dimension");
  expect_refusal(model({1LL << 32, 1LL << 32}, node("Relu", {"x"}, {"y"})), "input 'x': shape");
}

TEST_F(OnnxModel, ListsEveryUnsupportedOpAtOnce) {
  const Bytes file =
      model({1}, node("Fancy", {"x"}, {"a"}, field(7, "acme")) + node("Tan", {"a"}, {"b"}) +
                     node("Tan", {"b"}, {"c"}) + node("Relu", {"c"}, {"y"}));
  expect_refusal(file, "model.onnx: unsupported ops: Tan in 'b', 'c'; acme.Fancy in 'a'");
  EXPECT_EQ(open(file, {.inputs = {"c"}})->build({{"c", {1, 2, 3, 4}}}).graph.nodes.size(), 1);
}

TEST_F(OnnxModel, RefusesAMalformedGraph) {
  const Bytes relu = node("Relu", {"x"}, {"y"});
  expect_refusal(model({1}, relu, 6), "the opset is 6, expected 7 to");
  expect_refusal(model({1}, relu + relu), "tensor 'y' is defined twice");
  expect_refusal(model({1}, node("Relu", {"y"}, {"y"})), "no earlier layer writes 'y'");
  expect_refusal(model({1}, ""), "there is no tensor named 'y'");
  expect_refusal(number(1, 10), "it is not an ONNX model");
}

TEST_F(OnnxModel, CutsAtNamedTensors) {
  const auto middle = open(small_network(), {.inputs = {"c"}, .outputs = {"17"}});
  ASSERT_EQ(middle->info().inputs.size(), 1);
  EXPECT_THAT(middle->info().inputs[0].shape, ElementsAre(kFreeDim, 2, kFreeDim, kFreeDim));
  const Graph graph = middle->build({{"c", {1, 2, 1, 1}}}).graph;
  EXPECT_EQ(graph.outputs.at(0).name, "17");
  expect_tensor(reference::evaluate(graph, {Tensor::of<float>({1, 2, 1, 1}, {-1, 2})})[0],
                {1, 2, 1, 1}, {0, 2});
  EXPECT_THAT([&] { open(small_network(), {.outputs = {"z"}}); },
              fails_with("no tensor named 'z'"));
  EXPECT_THAT(([&] { open(small_network(), {.inputs = {"y"}, .outputs = {"c"}}); }),
              fails_with("no output depends on the input 'y'"));
}

TEST_F(OnnxModel, TakesTheBranchThatTheShapeChooses) {
  const Bytes branches = branch("then_branch", node("Neg", {"r"}, {"t"}) + output("t")) +
                         branch("else_branch", node("Identity", {"r"}, {"e"}) + output("e"));
  const Bytes nodes = list("one", {1}) + node("Relu", {"x"}, {"r"}) + node("Shape", {"x"}, {"n"}) +
                      node("Equal", {"n", "one"}, {"is_one"}) +
                      node("If", {"is_one"}, {"y"}, branches);
  expect_tensor(run({1}, {3}, nodes), {1}, {-3});
  expect_tensor(run({2}, {3, -4}, nodes), {2}, {3, 0});
}

// A function from a to b.
Bytes function(const Bytes& name, const Names& nodes, const Bytes& more = "") {
  return field(25, field(1, name) + field(4, "a") + field(5, "b") + fields(7, nodes) + more);
}

TEST_F(OnnxModel, InlinesFunctionsWithTheirCallersAttributes) {
  const Bytes slope = attribute("alpha", 1, field(21, "slope"));
  const Bytes usual_slope = varint(11 << 3 | 2) + real("slope", 3).substr(1);
  const Bytes leak = function(
      "Leak",
      {node_fields("LeakyRelu", {"a"}, {"t"}, slope), node_fields("Identity", {"t"}, {"b"}, "")},
      usual_slope);
  const Graph graph = build(
      model({1}, node("Leak", {"x"}, {"m"}, real("slope", 5)) + node("Leak", {"m"}, {"y"})) + leak);
  expect_tensor(reference::evaluate(graph, {Tensor::of<float>({1}, {-1})})[0], {1}, {-15});
  EXPECT_EQ(graph.layers.at(0).name, "m/t");
}

TEST_F(OnnxModel, RefusesFunctionsWithoutEnd) {
  const Bytes call = model({1}, node("F0", {"x"}, {"y"}));
  expect_refusal(call + function("F0", {node_fields("F0", {"a"}, {"b"}, "")}), "functions nest");
  Bytes doubling;
  for (int level = 0; level < 30; ++level) {
    const Bytes next = "F" + std::to_string(level + 1);
    doubling += function("F" + std::to_string(level), {node_fields(next, {"a"}, {"t"}, ""),
                                                       node_fields(next, {"t"}, {"b"}, "")});
  }
  expect_refusal(call + doubling, "functions expand to more than");
}

TEST_F(OnnxModel, LoadsTenThousandLayers) {
  Bytes nodes = node("Identity", {"x"}, {"0"});
  for (int i = 0; i < 10'000; ++i)
    nodes += node("Neg", {std::to_string(i)}, {std::to_string(i + 1)});
  EXPECT_EQ(build(model({1}, nodes + node("Identity", {"10000"}, {"y"}))).nodes.size(), 10'000);
}

TEST_F(OnnxModel, ADamagedFileLoadsOrIsRefused) {
  const Bytes intact = small_network();
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Bytes file = intact;
    file[random() % file.size()] = static_cast<char>(random());
    if (trial % 10 == 0) file.resize(random() % file.size());
    try {
      verify(open(file)->build({{"x", {1, 1, 4, 4}}}).graph);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("model.onnx"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

class OnnxExternalData : public OnnxTest {
 protected:
  static Bytes model_with(const Bytes& location, const Bytes& offset = "4") {
    const auto entry = [](const Bytes& key, const Bytes& value) {
      return field(13, field(1, key) + field(2, value));
    };
    const Bytes place = entry("location", location) + entry("offset", offset) + number(14, 1);
    return model({2}, initializer("w", kFloat, {2}, place) + add_weights());
  }

  static Floats weights_of(const fs::path& path) {
    const Graph graph = open_network(path.string())->build({{"x", {2}}}).graph;
    return floats(*graph.constant(graph.nodes.at(0).inputs[1]));
  }

  void expect_refused(const Bytes& file, const std::string& words) const {
    EXPECT_THAT([&] { weights_of(folder().write("net/model.onnx", file)); }, fails_with(words));
  }

  static Bytes data() { return raw(Floats{1, 2, 3}); }
};

TEST_F(OnnxExternalData, LoadsFromTheModelsFolder) {
  folder().write("net/data/w.bin", data());
  EXPECT_THAT(weights_of(folder().write("net/model.onnx", model_with("data/w.bin"))),
              ElementsAre(2, 3));
  expect_refused(model_with("data/w.bin", "8"), "tensor 'w': 8 bytes at offset 8 pass the end");
  expect_refused(model_with("data/w.bin", "-4"), "offset is '-4'");
  expect_refused(model_with("absent.bin"), "absent.bin: No such file");
}

TEST_F(OnnxExternalData, LoadsThroughLinksIntoACache) {
  folder().write("blobs/1", model_with("model.data"));
  folder().write("blobs/2", data());
  const fs::path snapshot = folder().path() / "snapshots" / "main";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/1", snapshot / "model.onnx");
  fs::create_symlink("../../blobs/2", snapshot / "model.data");
  EXPECT_THAT(weights_of(snapshot / "model.onnx"), ElementsAre(2, 3));
}

TEST_F(OnnxExternalData, RefusesDataOutsideTheFolder) {
  const fs::path outside = folder().write("x", data());
  for (const Bytes& location : Names{"../x", "data/../../x", outside.string()}) {
    expect_refused(model_with(location), "expected a path within the model's folder");
  }
  fs::create_symlink(outside, folder().path() / "net" / "link");
  expect_refused(model_with("link"), "a link that leads out of the model's folder");
}

}  // namespace
}  // namespace lamina::testing::onnx
