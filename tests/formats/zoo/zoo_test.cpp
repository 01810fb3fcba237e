#include "formats/caffe/nets.h"

namespace lamina::testing {
namespace {

TEST(Zoo, HasThePublishedParameterCounts) {
  // Batch normalisation's statistics count, as they are blobs.
  const std::map<std::string, int64_t> counts{
      {"alexnet", 60'965'224},  {"googlenet", 6'998'552},  {"mobilenet_v2", 3'539'036},
      {"resnet50", 25'610'269}, {"resnet101", 44'654'608}, {"resnet152", 60'344'387},
      {"vgg16", 138'357'544}};
  for (const auto& [name, expected] : counts) {
    const auto network = open_network("zoo:" + name);
    EXPECT_EQ(network->info().name, name);
    EXPECT_EQ(network->info().format, "zoo");
    int64_t count = 0;
    for (const SourceLayer& each : build_declared(*network).graph.layers) count += each.parameters;
    EXPECT_EQ(count, expected) << name;

    const Graph resized = network->build({{"data", {3, 3, 97, 131}}}).graph;
    EXPECT_EQ(resized.shape(resized.outputs.at(0).value), (Shape{3, 1000})) << name;
  }
}

TEST(Zoo, SeededActivationsStayInANormalRange) {
  for (const auto& [name, logits] :
       std::map<std::string, std::string>{{"googlenet", "loss3/classifier"},
                                          {"mobilenet_v2", "Logits"},
                                          {"resnet152", "fc1000"}}) {
    std::mt19937 random(1);
    const Tensor picture = random_tensor({1, 3, 32, 32}, random);
    const Graph graph = open_network("zoo:" + name, {.outputs = {logits}})
                            ->build({{"data", picture.shape()}})
                            .graph;
    double squares = 0;
    for (const float value : floats(reference::evaluate(graph, {picture}).front())) {
      squares += value * value;
    }
    // The last bias alone would give 0.06.
    EXPECT_GT(std::sqrt(squares / 1000), 0.1) << name;
    EXPECT_LT(std::sqrt(squares / 1000), 30) << name;
  }
}

// Everything but the input layer, whose name depends on the syntax.
std::vector<std::string> listing(const Network& network) {
  const Shape& declared = network.info().inputs.front().shape;
  std::vector<std::string> lines;
  for (const SourceLayer& each :
       network.build({{"data", {2, 3, declared[2], declared[3]}}}).graph.layers) {
    if (each.type == "Input") continue;
    lines.push_back(fmt::format("{} {} {} -> {} {} {}", each.name, each.type,
                                ::testing::PrintToString(each.inputs), each.outputs[0].name,
                                to_string(each.outputs[0].shape), each.parameters));
  }
  return lines;
}

TEST(Zoo, MatchesThePublishedDefinitions) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const auto& [name, file] :
       std::map<std::string, std::string>{{"alexnet", "alexnet/deploy"},
                                          {"googlenet", "googlenet/deploy"},
                                          {"resnet50", "resnet/ResNet-50-deploy"},
                                          {"resnet152", "resnet/ResNet-152-deploy"},
                                          {"vgg16", "vgg16_v1/deploy"}}) {
    EXPECT_EQ(listing(*open_network("zoo:" + name)),
              listing(*open_network(shared_data() / "caffe/nets" / (file + ".prototxt"))));
  }
}

}  // namespace
}  // namespace lamina::testing
