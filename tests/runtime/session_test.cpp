#include "runtime/session.h"

#include <thread>

#include "runtime/plan_cache.h"
#include "runtime/shapes.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

class Sessions : public ::testing::Test {
 protected:
  static TensorMap ones(const Shape& shape) {
    return {{"data", Tensor::of(shape, std::vector<float>(element_count(shape), 1))}};
  }

  TemporaryFolder folder;
  const std::string path = folder.write("pool.prototxt", R"(
      input: "data" input_shape { dim: 1 dim: 2 dim: 8 dim: 8 }
      layer { name: "pool" type: "Pooling" bottom: "data" top: "pool"
              pooling_param { pool: AVE kernel_size: 2 stride: 2 } }
      layer { name: "out" type: "Reshape" bottom: "pool" top: "out"
              reshape_param { shape { dim: 0 dim: -1 dim: 16 } } })");
};

TEST_F(Sessions, BadOptionsAreRefused) {
  const auto loading = [&](const LoadOptions& options) {
    return [=, this] { Model::load(path, options); };
  };
  EXPECT_THAT(loading({.batch = 0}), fails_with("the batch is 0"));
  EXPECT_THAT(loading({.algorithms = "fast"}), fails_with("expected 'auto' or 'direct'"));
  EXPECT_THAT(loading({.shapes = {{"x", {1}}}}), fails_with("no input 'x'; it has 'data'"));
  EXPECT_THAT(loading({.shapes = {{"data", {1, 2, 0, 8}}}}), fails_with("1x2x0x8"));
  EXPECT_THAT(loading({.shapes = {{"data", {2, 8, 8}}}}), fails_with("declares 1x2x8x8"));
}

TEST_F(Sessions, OptionsOverrideDeclaredDimensions) {
  const Model model = Model::load(path, {.batch = 3, .shapes = {{"data", {1, 2, 16, 8}}}});
  EXPECT_EQ(model.inputs().at(0).shape, (Shape{3, 2, 16, 8}));
  EXPECT_EQ(model.outputs().at(0).name, "out");
  EXPECT_EQ(model.outputs().at(0).shape, (Shape{3, 4, 16}));
}

TEST_F(Sessions, ANewSizePlansAgainWhereTheNetworkAllows) {
  const Model model = Model::load(path);
  EXPECT_EQ(model.run(ones({2, 2, 8, 16})).at("out").shape(), (Shape{2, 4, 16}));
  EXPECT_THAT([&] { model.run(ones({1, 2, 6, 6})); },
              fails_with("input 'data' has shape 1x2x6x6, but the model declares 1x2x8x8"));
  EXPECT_EQ(floats(model.run(ones({1, 2, 8, 8})).at("out")), std::vector<float>(32, 1));
}

TEST_F(Sessions, RunChecksNamesAndTypes) {
  const Model model = Model::load(path);
  const Tensor bytes = Tensor::zeros({DType::u8, {1, 2, 8, 8}});
  EXPECT_THAT([&] { model.run({}); }, fails_with("input 'data' is missing"));
  EXPECT_THAT([&] { model.run({{"image", bytes}}); }, fails_with("no input 'image'"));
  EXPECT_THAT([&] { model.run({{"data", bytes}}); }, fails_with("is uint8, expected float32"));
}

TEST_F(Sessions, PlansAreKeptByShapeAndOptions) {
  const Session session(path, {});
  const auto first = session.compile();
  EXPECT_NE(session.compile({}, {.fuse = false}), first);
  EXPECT_EQ(session.compile({{"data", {1, 2, 8, 8}}}), first);
}

TEST_F(Sessions, ThreadsMayRunMoreSizesThanAreKept) {
  const Model model = Model::load(path);
  std::vector<std::jthread> threads;
  for (const int64_t start : {0, 3, 6, 9}) {
    threads.emplace_back([&, start] {
      for (int64_t run = start; run < start + 40; ++run) {
        const int64_t batch = run % 12 + 1;
        EXPECT_EQ(floats(model.run(ones({batch, 2, 8, 8})).at("out")),
                  std::vector<float>(batch * 32, 1));
      }
    });
  }
}

TEST_F(Sessions, SeededWeightsLoadButDoNotRun) {
  const Model model = Model::load("zoo:alexnet");
  const auto run = [&] { model.run(ones(model.inputs().at(0).shape)); };
  EXPECT_THAT(run, fails_with("'conv1', 'conv2', 'conv3' and 5 more"));
  EXPECT_THAT(run, fails_with("--weights"));
}

TEST(ResNet50, NeedsUnder40MegabytesAtBatch4) {
  EXPECT_LT(Session("zoo:resnet50", {.threads = 2, .batch = 4}).compile()->plan.arena_bytes(),
            40'000'000);
}

TEST(PlanCache, DropsTheLeastRecentBeyondItsCountOrSize) {
  const auto model = Session("zoo:alexnet", {}).compile();
  const auto key = [](int64_t batch) { return PlanCache::Key{{{batch}}}; };
  PlanCache cache(2, 100);
  cache.insert(key(1), model, 10);
  cache.insert(key(2), model, 10);
  EXPECT_TRUE(cache.find(key(1)));
  cache.insert(key(3), model, 10);
  EXPECT_FALSE(cache.find(key(2)));
  EXPECT_TRUE(cache.find(key(1)));
  cache.insert(key(4), model, 500);
  EXPECT_FALSE(cache.find(key(1)));
  EXPECT_TRUE(cache.find(key(4)));
}

// Gives a map and its mean, for pictures of any size or of just one.
class OpenNetwork : public Network {
 public:
  explicit OpenNetwork(std::optional<int64_t> only_size = {}) : only_size_(only_size) {}

  const NetworkInfo& info() const override { return info_; }
  ImportedGraph build(const InputShapes& shapes) const override {
    const Shape& shape = shapes.at("x");
    if (only_size_.value_or(shape[2]) != shape[2]) throw Error("wrong size");
    Sketch net;
    const ValueId map = net.conv(net.input(shape), 5, 1, 2);
    return {net.finish({map, net.op(Reduce{Reduce::Kind::mean, {2, 3}}, {map})})};
  }

 private:
  std::optional<int64_t> only_size_;
  NetworkInfo info_{.inputs = {{"x", DType::f32, {kFreeDim, 3, kFreeDim, kFreeDim}}}};
};

TEST(FreeDimensions, OutputsAreFreeWhereTheyFollowAnInput) {
  const auto shapes = [](const Network& network) {
    const std::vector<TensorInfo> outputs = probe_outputs(network, network.info().inputs);
    return to_string(outputs.at(0).shape) + " " + to_string(outputs.at(1).shape);
  };
  EXPECT_EQ(shapes(OpenNetwork()), "?x5x?x? ?x5x1x1");
  EXPECT_EQ(shapes(OpenNetwork(299)), "?x?x?x? ?x?x?x?");
}

TEST(FreeDimensions, OnlyTheBatchHasADefault) {
  EXPECT_THAT(settle_shapes({{"x", DType::f32, {kFreeDim, 7}}}, {}),
              ::testing::ElementsAre(Shape{1, 7}));
  EXPECT_THAT([] { settle_shapes(OpenNetwork().info().inputs, {}); },
              fails_with("--shape x=1x3x224x224"));
}

}  // namespace
}  // namespace lamina::testing
