#include <sstream>

#include "formats/caffe/nets.h"
#include "formats/npy.h"

namespace lamina::testing {
namespace {

std::filesystem::path layer_test(const std::string& file) {
  return shared_data() / "layer-tests/caffe" / file;
}

TEST(PublishedCaffe, LayersGiveCaffesResults) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const std::string name : {"batch_norm",
                                 "batch_norm_local_stats",
                                 "concat",
                                 "concat_optim",
                                 "concat_shared_input",
                                 "convolution",
                                 "deconvolution",
                                 "dropout",
                                 "eltwise",
                                 "inner_product",
                                 "interp",
                                 "lrn_channels",
                                 "lrn_spatial",
                                 "mvn",
                                 "pooling_ave",
                                 "pooling_max",
                                 "prelu",
                                 "prelu_fc",
                                 "relu",
                                 "softmax"}) {
    const std::string stem = layer_test("layer_" + name);
    const bool has_own_input = std::filesystem::exists(stem + ".input.npy");
    const Tensor x =
        read_npy(has_own_input ? stem + ".input.npy" : layer_test("blob.npy").string());
    const auto network = open_network(stem + ".prototxt");
    const ImportedGraph imported = network->build({{network->info().inputs[0].name, x.shape()}});
    EXPECT_THAT(imported.seeded_layers, ::testing::IsEmpty()) << name;
    EXPECT_LT(
        relative_error(reference::evaluate(imported.graph, {x}).back(), read_npy(stem + ".npy")),
        1e-5)
        << name;
  }
}

TEST(PublishedCaffe, RegionsGiveFastRcnnsResults) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::string stem = layer_test("net_roi_pooling");
  const Graph graph = build_declared(*open_network(stem + ".prototxt")).graph;
  const std::vector inputs{read_npy(stem + ".input.npy"), read_npy(stem + ".rois.npy")};
  EXPECT_EQ(relative_error(reference::evaluate(graph, inputs).at(0), read_npy(stem + ".npy")), 0);
}

TEST(PublishedCaffe, UnusualWiringWorks) {
  SKIP_WITHOUT_SHARED_DATA();
  const Graph shared = build_declared(*open_network(layer_test("shared_weights.prototxt"))).graph;
  EXPECT_THAT(floats(run_graph(shared, {{0, 1, 2, 3}, {1, 2, 3, 4}}).front()), near({6, 10}));

  const auto routines = open_network(layer_test("reshape_and_slice_routines.prototxt"));
  EXPECT_THAT(floats(run_graph(routines->build({{"input", {1, 3}}}).graph, {{1, 2, 3}}).back()),
              near({1, 2, 3}));

  const Graph joined = build_declared(*open_network(layer_test("net_input.prototxt"))).graph;
  EXPECT_EQ(joined.inputs.size(), 4);
  EXPECT_EQ(joined.shape(joined.outputs.at(0).value), (Shape{1, 3, 10, 11}));
}

// The template has 1000 classes, which DeepDetect rewrites when it creates a service.
TEST(PublishedCaffe, DataBytesAreThoseThatDeepDetectLogs) {
  SKIP_WITHOUT_SHARED_DATA();
  std::stringstream file;
  file << std::ifstream(shared_data() / "caffe/nets/deepdetect_resnet_50/deploy.prototxt").rdbuf();
  std::string text = file.str();
  const std::string_view classes = "num_output: 1000";
  text.replace(text.find(classes), classes.size(), "num_output: 2");
  EXPECT_EQ(open_text(text)->build({{"data", {4, 3, 224, 224}}}).caffe_data_bytes, 927'285'328);
}

}  // namespace
}  // namespace lamina::testing
