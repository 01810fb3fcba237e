#include "formats/caffe/blob_file.h"
#include "formats/caffe/nets.h"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const std::string kDense = "inner_product_param { num_output: 1 }";
const std::string kNet = input("x", {1, 2}) + layer("fc", "InnerProduct", "x", kDense);
const std::string kMatrix = blob({1, 2}, {1, 10});
const std::string kOffset = blob({1}, {100});

float output_with(const std::string& weights) {
  const ImportedGraph imported = import_text(kNet, weights);
  EXPECT_THAT(imported.seeded_layers, IsEmpty());
  return floats(run_graph(imported.graph, {{1, 2}}).front()).front();
}

TEST(CaffeWeights, AreFoundByNameInAnyGeneration) {
  EXPECT_EQ(output_with(trained("other", {"junk"}) + trained("fc", {kMatrix, kOffset})), 121);
  const std::string matrix = legacy_blob({1, 1, 1, 2}, {1, 10});
  const std::string offset = legacy_blob({1, 1, 1, 1}, {100});
  const std::string v1 = bytes_field(4, "fc") + bytes_field(6, matrix) + bytes_field(6, offset);
  const std::string v0 = bytes_field(1, "fc") + bytes_field(50, matrix) + bytes_field(50, offset);
  EXPECT_EQ(output_with(bytes_field(2, v1)), 121);
  EXPECT_EQ(output_with(bytes_field(2, bytes_field(1, v0))), 121);
}

TEST(CaffeWeights, MayBeEncodedInAnyWay) {
  const auto unpacked = [](float value) { return varint(5U << 3U | 5U) + raw<float>({value}); };
  const auto packed = [](float value) { return bytes_field(5, raw<float>({value})); };
  const std::string shape = shape_field({1, 2});
  for (const std::string& matrix : {
           shape + unpacked(1) + unpacked(10),
           shape + packed(1) + packed(10),
           shape + packed(1) + unpacked(10),
           blob({1, 2}, {7, 7}) + bytes_field(8, raw<double>({1, 10})),
           legacy_blob({1, 1, 1, 2}, {1, 10}) + shape_field({9}),
           kMatrix + bytes_field(6, raw<float>({7, 7})),
       }) {
    EXPECT_EQ(output_with(trained("fc", {matrix, kOffset})), 121);
  }
}

TEST(CaffeWeights, MustMatchTheLayer) {
  const std::vector<std::array<std::string, 2>> cases{
      {trained("fc", {blob({2, 1}, {1, 10}), kOffset}), "has shape 2x1, expected 1x2"},
      {trained("fc", {kMatrix}), "is 1, expected more"},
      {trained("fc", {kMatrix, kOffset, kOffset}), "is 3, expected 2"},
      {trained("fc", {blob({1'000'000}, {1}), kOffset}), "4 bytes"},
      {trained("fc", {shape_field({1'000'000'000'000}), kOffset}), "0 values"},
      {trained("fc", {blob(Shape(4, 1 << 20), {1}), kOffset}), "too many elements"},
      {trained("fc", {kMatrix, kOffset}) + trained("fc", {kMatrix, kMatrix}), "different weights"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { import_text(kNet, each[0]); }, fails_with("'fc'"));
    EXPECT_THAT([&] { import_text(kNet, each[0]); }, fails_with(each[1]));
  }
}

TEST(CaffeWeights, ADamagedFileLoadsOrIsRefused) {
  const std::string whole = trained("fc", {kMatrix, kOffset});
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT([&] { import_text(kNet, whole.substr(0, size)); }, fails_with("net.caffemodel"));
  }
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = static_cast<char>(random());
    try {
      run_graph(import_text(kNet, damaged).graph, {{1, 2}});
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("net.caffemodel"));
    }
  }
}

TEST(CaffeWeights, AreSharedByParamName) {
  const auto scale = [](const std::string& name, const std::string& bottom) {
    return layer(name, "Scale", bottom, "param { name: 'w' }");
  };
  const std::string text = input("x", {1, 1}) + scale("a", "x") + scale("b", "a");
  for (const std::string holder : {"a", "b"}) {
    const ImportedGraph imported = import_text(text, trained(holder, {blob({1}, {3})}));
    EXPECT_THAT(imported.seeded_layers, IsEmpty());
    EXPECT_THAT(floats(run_graph(imported.graph, {{1}}).front()), ElementsAre(9));
    EXPECT_EQ(imported.graph.layers.back().parameters, 0);
  }
  EXPECT_THAT(import_text(text).seeded_layers, ElementsAre("a", "b"));
  EXPECT_THAT([&] { import_text(text + input("z", {1, 2}) + scale("c", "z")); },
              fails_with("layer 'c' (Scale): the shared blob 'w' has shape 1, expected 2"));
}

TEST(CaffeWeights, StayInTheFile) {
  const TemporaryFolder folder;
  const auto weights = folder.write("net.caffemodel", trained("fc", {kMatrix, kOffset}));
  const Graph graph = build_declared(*open_network(folder.write("net.prototxt", kNet))).graph;
  std::filesystem::resize_file(weights, 0);
  EXPECT_THAT([&] { run_graph(graph, {{1, 2}}); }, fails_with("changed after it was loaded"));
}

TEST(SeededWeights, AreListedAndCanBeReadInPieces) {
  const std::string text =
      kNet + layer("wide", "InnerProduct", "fc", "inner_product_param { num_output: 40000 }") +
      layer("new", "InnerProduct", "wide", "inner_product_param { num_output: 100000 }");
  const ImportedGraph imported = import_text(text, trained("fc", {kMatrix, kOffset}));
  EXPECT_THAT(imported.seeded_layers, ElementsAre("wide", "new"));
  const Tensor& huge = *imported.graph.constant(imported.graph.nodes.back().inputs[kWeights]);
  std::vector<float> both(2);
  std::vector<float> second(1);
  huge.read<float>(3'000'000'000, both);
  huge.read<float>(3'000'000'001, second);
  EXPECT_NE(both[0], both[1]);
  EXPECT_EQ(both[1], second[0]);
}

TEST(CaffeBlobFile, HasFourAxes) {
  const TemporaryFolder folder;
  for (const std::string& bytes : {legacy_blob({1, 2, 1, 1}, {3, 4}), blob({2, 1, 1}, {3, 4})}) {
    const Tensor mean = read_caffe_blob(folder.write("mean.binaryproto", bytes));
    EXPECT_EQ(mean.shape(), (Shape{1, 2, 1, 1}));
    EXPECT_THAT(floats(mean), ElementsAre(3, 4));
  }
  EXPECT_THAT([&] { read_caffe_blob(folder.write("text.binaryproto", "104 117 123")); },
              fails_with("text.binaryproto is not a Caffe blob"));
}

}  // namespace
}  // namespace lamina::testing
