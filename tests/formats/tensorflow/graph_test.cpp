#include <fmt/ranges.h>

#include <sstream>

#include "formats/caffe/nets.h"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using Names = std::vector<std::string>;

std::string attribute(const std::string& key, const std::string& value) {
  return fmt::format("attr {{ key: '{}' value {{ {} }} }} ", key, value);
}

std::string dims(const Shape& shape) {
  std::string text;
  for (const int64_t dim : shape) text += fmt::format("dim {{ size: {} }} ", dim);
  return text;
}

std::string node(const std::string& name, const std::string& op, const Names& inputs = {},
                 const std::string& attributes = "") {
  std::string text = fmt::format("node {{ name: '{}' op: '{}' ", name, op);
  for (const std::string& each : inputs) text += fmt::format("input: '{}' ", each);
  return text + attributes + "}\n";
}

std::string placeholder(const std::string& name, const Shape& shape) {
  return node(name, "Placeholder", {}, attribute("shape", "shape { " + dims(shape) + "}"));
}

std::string constant(const std::string& name, const Shape& shape, const std::string& values,
                     const std::string& type = "DT_FLOAT") {
  return node(name, "Const", {},
              attribute("value", fmt::format("tensor {{ dtype: {} tensor_shape {{ {} }} {} }}",
                                             type, dims(shape), values)));
}

std::string sliding(const std::string& strides, const std::string& padding) {
  return attribute("strides", "list { i: [" + strides + "] }") +
         attribute("padding", "s: '" + padding + "'");
}

std::unique_ptr<Network> open_graph(const std::string& bytes, const OpenOptions& options = {},
                                    const std::string& file = "graph.pbtxt") {
  const TemporaryFolder folder;
  return open_network(folder.write(file, bytes), options);
}

std::vector<float> result_of(const Network& network, const std::vector<float>& x) {
  const Tensor input = Tensor::of(network.info().inputs.at(0).shape, x);
  return floats(reference::evaluate(build_declared(network).graph, {input}).at(0));
}

void expect_graph_refused(const std::string& text, const std::string& message) {
  EXPECT_THAT([&] { build_declared(*open_graph(text)); }, fails_with(message));
}

const std::string kRow = placeholder("x", {1, 1, 4, 1});

TEST(TensorFlow, SamePaddingPutsTheOddCellLast) {
  const auto network = open_graph(kRow + constant("w", {1, 3, 1, 1}, "float_val: 1") +
                                  node("y", "Conv2D", {"x", "w"}, sliding("1, 1, 2, 1", "SAME")));
  EXPECT_THAT(result_of(*network, {1, 2, 3, 4}), ElementsAre(6, 7));
}

TEST(TensorFlow, GlobalNormalizationScalesOnlyIfToldTo) {
  for (const auto& [scales, expected] : {std::pair{"true", 7.F}, {"false", 3.F}}) {
    const auto network = open_graph(
        placeholder("x", {1, 1, 1, 1}) + constant("mean", {1}, "float_val: 1") +
        constant("variance", {1}, "float_val: 4") + constant("beta", {1}, "float_val: 1") +
        constant("gamma", {1}, "float_val: 3") +
        node("norm", "BatchNormWithGlobalNormalization", {"x", "mean", "variance", "beta", "gamma"},
             attribute("variance_epsilon", "f: 0") +
                 attribute("scale_after_normalization", std::string("b: ") + scales)) +
        node("check", "CheckNumerics", {"norm"}, attribute("message", "s: 'bad'")) +
        node("y", "Identity", {"norm:0", "^check"}));
    EXPECT_THAT(result_of(*network, {5}), ElementsAre(FloatNear(expected, 1e-6F)));
    EXPECT_EQ(build_declared(*network).graph.outputs.size(), 1);
  }
}

TEST(TensorFlow, NodesComeInAnyOrderAndShortListsRepeatTheirLastValue) {
  const auto network = open_graph(node("y", "AddN", {"a", "x", "none"}) + kRow +
                                  constant("a", {4, 1}, "float_val: [10, 20]") +
                                  constant("none", {4, 1}, "") + placeholder("unused", {1}));
  EXPECT_EQ(network->info().inputs.size(), 1);
  EXPECT_THAT(result_of(*network, {1, 2, 3, 4}), ElementsAre(11, 22, 23, 24));
}

TEST(TensorFlow, ALongChainNeedsNoDeepStack) {
  std::string text;
  for (int index = 20'000; index > 0; --index) {
    text += node(std::to_string(index), "Identity", {std::to_string(index - 1)});
  }
  EXPECT_THAT(result_of(*open_graph(text + placeholder("0", {1})), {3}), ElementsAre(3));
}

TEST(TensorFlow, ListsEveryUnsupportedOpAndWhereToCut) {
  const std::string text = kRow + node("a", "Relu", {"x"}) + node("b", "Tan", {"a"}) +
                           node("w", "VariableV2") + node("c", "Atan2", {"b", "w"}) +
                           node("d", "Tan", {"c"}) + node("y", "Add", {"d", "a"});
  expect_graph_refused(
      text,
      "graph.pbtxt: unsupported ops: Atan2 in 'c'; Tan in 'b', 'd'; VariableV2 (not "
      "frozen) in 'w'. The part before them runs with --outputs a. The part after them "
      "runs with --inputs d,a");
  EXPECT_THAT(result_of(*open_graph(text, {.outputs = {"a:0"}}), {1, -2, 3, 4}),
              ElementsAre(1, 0, 3, 4));
  EXPECT_EQ(open_graph(text, {.inputs = {"d", "a"}})->info().inputs.at(1).shape,
            (Shape{1, 1, 4, 1}));
}

TEST(TensorFlow, RefusesBadGraphsByName) {
  const std::string filter = constant("w", {1, 1, 1, 1}, "float_val: 1");
  const auto added = [](const std::string& w) { return kRow + w + node("y", "Add", {"x", "w"}); };
  const auto conv = [&](const std::string& attributes) {
    return kRow + filter + node("y", "Conv2D", {"x", "w"}, attributes);
  };
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {added(constant("w", {1000, 1000}, "tensor_content: 'abcd'")),
            "layer 'w' (Const): it has 4 bytes"},
           {added(constant("w", {1}, "float_val: [1, 2]")), "layer 'w' (Const): it has 2 values"},
           {added(constant("w", {1LL << 40, 1LL << 40}, "")), "layer 'w' (Const)"},
           {added(constant("w", {}, "string_val: 'a'", "DT_STRING")), "Const (string) in 'w'"},
           {added(""), "layer 'y' (Add) reads 'w', which the graph lacks"},
           {added(filter + filter), "two layers are named 'w'"},
           {added(node("w", "Relu", {"y"})), "depends on itself"},
           {kRow + node("y", "Relu", {"x:2000000000"}), "cannot have 2000000001 outputs"},
           {conv(sliding("1, 0, 1, 1", "SAME")), "layer 'y' (Conv2D): the stride is 0"},
           {conv(sliding("1, 1, 1, 2", "SAME")), "expected 1 for the batch and the channels"},
           {conv(sliding("1, 1, 1, 1", "FULL")), "padding 'FULL' is not supported"},
           {conv(sliding("1, 1, 1, 1", "SAME") + attribute("odd", "i: 1")), "attribute 'odd'"},
           {conv("atr { key: 'padding' }"), "line 3: the field 'atr' is unknown"},
           {kRow + node("y", "again", {"x"}) +
                "library { function { signature { name: 'again' input_arg { name: 'a' } } "
                "node_def { name: 'inner' op: 'again' input: 'a' } } }",
            "call one another too often"},
           {"layer { name: 'a' }", "expected a frozen TensorFlow graph"},
       }) {
    expect_graph_refused(text, message);
  }
  EXPECT_THAT([] { open_graph(number_field(1, 1) + bytes_field(2, ""), {}, "saved_model.pb"); },
              fails_with("a SavedModel must be frozen first"));
}

// y = x * {2, 3}, with the wire format spelt out so that it checks our schema.
std::string binary_graph(const std::string& elements) {
  const auto entry = [](const std::string& key, const std::string& value) {
    return bytes_field(5, bytes_field(1, key) + bytes_field(2, value));
  };
  const std::string pair = bytes_field(2, number_field(1, 2));
  const std::string tensor = number_field(1, 1) + bytes_field(2, pair) + elements;
  return bytes_field(1, bytes_field(1, "x") + bytes_field(2, "Placeholder") +
                            entry("shape", bytes_field(7, pair))) +
         bytes_field(1, bytes_field(1, "w") + bytes_field(2, "Const") +
                            entry("value", bytes_field(8, tensor))) +
         bytes_field(1, bytes_field(1, "y") + bytes_field(2, "Mul") + bytes_field(3, "x") +
                            bytes_field(3, "w"));
}

TEST(TensorFlow, ReadsBinaryGraphsAndSurvivesDamagedOnes) {
  std::mt19937 random(1);
  for (const int field : {4, 5}) {
    const std::string bytes = binary_graph(bytes_field(field, raw<float>({2, 3})));
    EXPECT_THAT(result_of(*open_graph(bytes, {}, "graph.pb"), {1, 2}), ElementsAre(2, 6));
    int refused = 0;
    for (int trial = 0; trial < 300; ++trial) {
      std::string damaged = bytes;
      damaged[random() % bytes.size()] = static_cast<char>(random());
      try {
        open_graph(damaged, {}, "graph.pb")->build({{"x", {2}}});
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 150);
  }
}

TEST(Inception, HasTransposesOnlyAtItsEnds) {
  for (const auto& [name, output] :
       {std::pair{"inception_v3", "softmax"}, {"inception5h", "output2"}}) {
    const ImportedGraph imported =
        build_declared(*open_network(std::string("zoo:") + name, {.outputs = {output}}));
    const Graph& graph = imported.graph;
    const auto transposes = [](const Node& each) {
      return std::holds_alternative<Transpose>(each.op);
    };
    EXPECT_EQ(std::ranges::count_if(graph.nodes, transposes), 2);
    EXPECT_EQ(graph.shape(graph.outputs.at(0).value), (Shape{1, 1008}));
    EXPECT_FALSE(imported.seeded_layers.empty());
  }
}

// The words of each line of the sample whose name starts so.
std::vector<Names> sample_rows(const std::string& prefix, char separator) {
  std::vector<Names> rows;
  for (const auto& entry : std::filesystem::directory_iterator(shared_data() / "samples")) {
    if (!entry.path().filename().string().starts_with(prefix)) continue;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      std::istringstream words(line);
      Names& row = rows.emplace_back();
      for (std::string word; std::getline(words, word, separator);) row.push_back(word);
    }
  }
  return rows;
}

TEST(Inception, HasTheShapesOfAPublishedLayerTable) {
  SKIP_WITHOUT_SHARED_DATA();
  std::map<std::string, std::string> shapes;
  for (const SourceLayer& each :
       build_declared(*open_network("zoo:inception5h", {.outputs = {"output"}})).graph.layers) {
    shapes[each.name] = fmt::format("[[{}]]", fmt::join(each.outputs.at(0).shape, " "));
  }
  int rows = 0;
  for (const Names& row : sample_rows("004", '\t')) {
    if (row.size() < 4 || row[0] == "layer_index") continue;
    EXPECT_EQ(shapes[row[1]], row[3]) << row[1];
    ++rows;
  }
  EXPECT_EQ(rows, 42);
}

TEST(Inception, HasTheLayersOfAPublishedProfile) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::set<std::string> types{"Conv2D",  "Relu",    "Concat", "AvgPool",
                                    "MaxPool", "Reshape", "MatMul", "Softmax"};
  std::map<std::string, std::set<std::string>> published;
  for (const Names& row : sample_rows("002", ' ')) {
    if (row.size() == 7 && types.contains(row[5])) published[row[5]].insert(row[6]);
  }
  std::map<std::string, std::set<std::string>> ours;
  for (const SourceLayer& each : build_declared(*open_network("zoo:inception_v3")).graph.layers) {
    if (types.contains(each.type)) ours[each.type].insert(each.name);
  }
  EXPECT_EQ(ours["Conv2D"].size(), 94);
  EXPECT_EQ(ours, published);
}

}  // namespace
}  // namespace lamina::testing
