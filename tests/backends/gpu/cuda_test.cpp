#include <cfloat>
#include <numeric>
#include <thread>

#include "passes/random_graph.h"
#include "runtime/session.h"
#include "support/conv_cases.h"
#include "support/op_cases.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

using Function = Activation::Kind;

class Cuda : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      backend_ = open_backend({"cuda", precision()});
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  virtual std::string precision() const { return "f32"; }

  void check(const TaskCase& test, double tolerance, double floor) {
    SCOPED_TRACE(describe(test.task));
    const Tensor expected = test.expected()[0];
    EXPECT_TRUE(agrees(run_task(*backend_, test).outputs[0], expected,
                       expected.dtype() == DType::f32 ? tolerance : 0, floor));
  }

  void check_random(TaskCase (OpCases::*draw)(), double tolerance = 0, double floor = 1) {
    for (uint32_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      check((OpCases(seed).*draw)(), tolerance, floor);
    }
  }

  void check_convolutions(TaskCase (ConvCases::*draw)(), uint32_t count) {
    for (uint32_t seed = 0; seed < count && !HasFailure(); ++seed) {
      const TaskCase test = (ConvCases(seed).*draw)();
      const TaskResult result = run_task(*backend_, test);
      SCOPED_TRACE(fmt::format("seed {}, {}: {}", seed, result.kernel.name, describe(test.task)));
      expect_close(result.outputs, test.expected(),
                   result.kernel.name.find("winograd") == std::string::npos ? 2e-6 : 3e-5);
    }
  }

  void check_graph(const Graph& graph, double tolerance) {
    const std::vector<Tensor> inputs = random_inputs(graph);
    expect_close(Plan(graph, backend()).run(inputs), reference::evaluate(graph, inputs), tolerance);
  }

  const std::shared_ptr<Backend>& backend() const { return backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

TEST_F(Cuda, Pool) { check_random(&OpCases::pool, 1e-6); }
TEST_F(Cuda, Lrn) { check_random(&OpCases::lrn, 1e-6, FLT_MIN); }
TEST_F(Cuda, Resize) { check_random(&OpCases::resize, 1e-6); }
TEST_F(Cuda, Unary) { check_random(&OpCases::unary, 1e-6); }
TEST_F(Cuda, Binary) { check_random(&OpCases::binary, 1e-6); }
TEST_F(Cuda, Affine) { check_random(&OpCases::affine, 1e-6); }
TEST_F(Cuda, Copy) { check_random(&OpCases::copy); }
TEST_F(Cuda, Pad) { check_random(&OpCases::pad); }
TEST_F(Cuda, Gather) { check_random(&OpCases::gather); }
TEST_F(Cuda, Reduce) { check_random(&OpCases::reduce, 1e-4, FLT_MIN); }
TEST_F(Cuda, Softmax) { check_random(&OpCases::softmax, 1e-6); }
TEST_F(Cuda, LayerNorm) { check_random(&OpCases::layer_norm, 1e-5); }
TEST_F(Cuda, MatMul) { check_random(&OpCases::matmul, 2e-6, 25); }
TEST_F(Cuda, Conv) { check_convolutions(&ConvCases::conv, 24); }
TEST_F(Cuda, DeepConv) { check_convolutions(&ConvCases::deep_conv, 6); }
TEST_F(Cuda, Depthwise) { check_convolutions(&ConvCases::depthwise, 20); }
TEST_F(Cuda, SplitConv) { check_convolutions(&ConvCases::split_conv, 6); }
TEST_F(Cuda, Dense) { check_convolutions(&ConvCases::dense, 8); }

TEST_F(Cuda, EveryFunctionKeepsNanAndMatchesTheReference) {
  const Tensor x = Tensor::of<float>({10}, {NAN, -30, -2.5F, -0.3F, 0, 1e-3F, 0.5F, 1.5F, 4, 30});
  for (int kind = 0; kind <= static_cast<int>(Function::round); ++kind) {
    SCOPED_TRACE(to_string(static_cast<Function>(kind)));
    TaskCase test(Unary{{static_cast<Function>(kind), 0.5F, 2}});
    check(test.input(x).output(dense_view(x.type())), 1e-6, 1);
  }
}

TEST_F(Cuda, RandomGraphsMatchTheReference) {
  for (uint32_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    check_graph(RandomGraph(seed).draw(), 1e-4);
  }
}

TEST_F(Cuda, AnOpWithoutAKernelIsARowOnTheCpu) {
  Sketch net;
  const ValueId whole = net.op(Cast{DType::i32}, {net.mul(net.input({3, 50}), net.scalar(9))});
  const Graph graph = net.finish({net.relu(net.op(Cast{DType::f32}, {net.mul(whole, whole)}))});
  check_graph(graph, 0);
  const std::vector<StepInfo> steps = Plan(graph, backend()).steps();
  EXPECT_EQ(std::count_if(steps.begin(), steps.end(),
                          [](auto& step) { return step.kernel.name.starts_with("on the CPU"); }),
            2);
}

TEST_F(Cuda, SaysWhenItsMemoryRunsOutAndCarriesOn) {
  Sketch net;
  const ValueId x = net.input({1});
  const ValueId huge = net.relu(net.op(Broadcast{{1 << 19, 1 << 19}}, {x}));
  const Graph graph = net.finish({net.op(Reduce{Reduce::Kind::max, {1}}, {huge})});
  EXPECT_THAT([&] { Plan(graph, backend()).run(random_inputs(graph)); },
              fails_with("more of the GPU's memory"));
  Sketch small;
  check_graph(small.finish({small.relu(small.input({5}))}), 0);
}

TEST_F(Cuda, TimeLandsOnTheConvolutionAndRowsAddUp) {
  Sketch net;
  const Graph graph = net.finish({net.relu(net.conv(net.input({8, 256, 56, 56}), 512, 5))});
  const Plan plan(graph, backend(), {.fuse = false});
  const std::vector<Tensor> inputs = random_inputs(graph);
  std::vector<Tensor> outputs = plan.run(inputs);
  const std::vector<StepInfo> steps = plan.steps();
  std::vector<double> ms(steps.size());
  plan.run(inputs, outputs, ms);
  const auto start = std::chrono::steady_clock::now();
  plan.run(inputs, outputs, ms);
  const std::chrono::duration<double, std::milli> wall = std::chrono::steady_clock::now() - start;

  std::map<std::string, double> by_type;
  for (size_t index = 0; index < ms.size(); ++index) by_type[steps[index].type] += ms[index];
  EXPECT_GT(by_type.at("Conv"), 4 * by_type.at("Unary"));
  EXPECT_GT(by_type.at("Unary"), 0);
  EXPECT_GT(by_type.at("Transfer"), 0);
  EXPECT_NEAR(std::accumulate(ms.begin(), ms.end(), 0.0), wall.count(), 0.02 * wall.count());
}

class CudaPrecision : public Cuda, public ::testing::WithParamInterface<const char*> {
 protected:
  std::string precision() const override { return GetParam(); }

  // A few roundings of the format.
  double tolerance() const {
    return precision() == "f32" ? 1e-5 : precision() == "bf16" ? 2e-2 : 3e-3;
  }

  static Graph blocks(int64_t batch) {
    Sketch net;
    const ValueId stem = net.relu(net.conv(net.input({batch, 3, 61, 61}), 32, 7, 2));
    const ValueId inner = net.relu(net.conv(net.relu(net.conv(stem, 16)), 16, 3));
    const ValueId sum = net.relu(net.add(net.conv(inner, 32), stem));
    const ValueId pooled = net.pool(sum, Pool::Kind::max, Sketch::window(3));
    const ValueId joined =
        net.concat({net.relu(net.conv(sum, 24)), net.conv(net.relu(net.conv(sum, 8)), 40, 5),
                    net.conv(pooled, 32, 3, 1, 32), net.conv(sum, 16, 3, 1, 2)});
    const ValueId mean = net.op(Reduce{Reduce::Kind::mean, {2, 3}}, {joined});
    return net.finish({joined, net.matmul(net.reshape(mean, {batch, 112}), 10)});
  }

  void check_network(const std::string& name, int64_t batch) {
    const auto on = [&](const std::string& device, const std::string& format) {
      return Session(name, {.device = device, .precision = format, .batch = batch}).compile();
    };
    const auto gpu = on("cuda", precision());
    std::mt19937 random(1);
    const std::vector inputs{random_tensor(gpu->plan.inputs()[0].shape, random)};
    expect_close(gpu->plan.run(inputs), on("cpu", "f32")->plan.run(inputs), 10 * tolerance());
  }
};

TEST_P(CudaPrecision, BranchingBlocksMatchTheReference) {
  for (const int64_t batch : {1, 24}) check_graph(blocks(batch), tolerance());
}

TEST_P(CudaPrecision, ThreadsGetTheSameBitsAsOneRun) {
  const Graph graph = blocks(1);
  const Plan plan(graph, backend());
  std::array<std::jthread, 4> threads;
  for (uint32_t seed = 0; seed < threads.size(); ++seed) {
    threads.at(seed) = std::jthread([&, seed] {
      const std::vector<Tensor> inputs = random_inputs(graph, seed);
      const std::vector<Tensor> first = plan.run(inputs);
      for (int run = 0; run < 50; ++run) expect_close(plan.run(inputs), first, 0);
    });
  }
}

TEST_P(CudaPrecision, GoogLeNetMatchesTheCpu) { check_network("zoo:googlenet", 1); }
TEST_P(CudaPrecision, ResNet50MatchesTheCpu) { check_network("zoo:resnet50", 1); }

INSTANTIATE_TEST_SUITE_P(, CudaPrecision, ::testing::Values("f32", "tf32", "f16", "bf16"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lamina::testing
