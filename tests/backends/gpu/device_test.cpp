#include <cfloat>
#include <numeric>
#include <thread>

#include "passes/gradient/gradients.h"
#include "passes/random_graph.h"
#include "runtime/session.h"
#include "support/conv_cases.h"
#include "support/op_cases.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

using Function = Activation::Kind;

struct Setting {
  std::string device;
  std::string precision = "f32";
  std::string kernel;  // for LAMINA_GPU_KERNEL
};

void PrintTo(const Setting& setting, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << setting.device << "_" << (setting.kernel.empty() ? setting.precision : setting.kernel);
}

class Gpu : public ::testing::TestWithParam<Setting> {
 protected:
  void SetUp() override {
    setenv("LAMINA_GPU_KERNEL", GetParam().kernel.c_str(), 1);
    try {
      backend_ = open_backend({GetParam().device, GetParam().precision});
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // Each case is a kernel of its own, and PoCL takes a fifth of a second to compile one.
  static uint32_t cases(uint32_t wanted) {
    const char* all = std::getenv("LAMINA_ALL_CASES");
    return GetParam().device == "cuda" || all != nullptr ? wanted : ceil_div(wanted, 12);
  }

  void check(const TaskCase& test, double tolerance, double floor) {
    SCOPED_TRACE(describe(test.task));
    const Tensor expected = test.expected()[0];
    EXPECT_TRUE(agrees(run_task(*backend_, test).outputs[0], expected,
                       expected.dtype() == DType::f32 ? tolerance : 0, floor));
  }

  void check_random(TaskCase (OpCases::*draw)(), double tolerance = 0, double floor = 1) {
    for (uint32_t seed = 0; seed < cases(60) && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      check((OpCases(seed).*draw)(), tolerance, floor);
    }
  }

  void check_convolutions(TaskCase (ConvCases::*draw)(), uint32_t count) {
    for (uint32_t seed = 0; seed < cases(count) && !HasFailure(); ++seed) {
      const TaskCase test = (ConvCases(seed).*draw)();
      const TaskResult result = run_task(*backend_, test);
      SCOPED_TRACE(fmt::format("seed {}, {}: {}", seed, result.kernel.name, describe(test.task)));
      expect_close(result.outputs, test.expected(),
                   result.kernel.name.find("winograd") == std::string::npos ? 2e-6 : 3e-5);
    }
  }

  void check_gradients(const std::function<TaskCase(uint32_t)>& draw, uint32_t count,
                       double tolerance) {
    for (uint32_t seed = 0; seed < cases(count) && !HasFailure(); ++seed) {
      const TaskCase test = draw(seed);
      const TaskResult result = run_task(*backend_, test);
      SCOPED_TRACE(fmt::format("seed {}, {}: {}", seed, result.kernel.name, describe(test.task)));
      expect_agreement(result.outputs, test.expected(), tolerance);
    }
  }

  void check_gradients(TaskCase (OpCases::*draw)(), uint32_t count, double tolerance) {
    check_gradients([&](uint32_t seed) { return (OpCases(seed).*draw)(); }, count, tolerance);
  }

  void check_graph(const Graph& graph, double tolerance) {
    const std::vector<Tensor> inputs = random_inputs(graph);
    expect_close(Plan(graph, backend()).run(inputs), reference::evaluate(graph, inputs), tolerance);
  }

  const std::shared_ptr<Backend>& backend() const { return backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

TEST_P(Gpu, Pool) { check_random(&OpCases::pool, 1e-6); }
TEST_P(Gpu, Lrn) { check_random(&OpCases::lrn, 1e-6, FLT_MIN); }
TEST_P(Gpu, Resize) { check_random(&OpCases::resize, 1e-6); }
TEST_P(Gpu, Unary) { check_random(&OpCases::unary, 1e-6); }
TEST_P(Gpu, Binary) { check_random(&OpCases::binary, 1e-6); }
TEST_P(Gpu, Affine) { check_random(&OpCases::affine, 1e-6); }
TEST_P(Gpu, Copy) { check_random(&OpCases::copy); }
TEST_P(Gpu, Pad) { check_random(&OpCases::pad); }
TEST_P(Gpu, Gather) { check_random(&OpCases::gather); }
TEST_P(Gpu, Reduce) { check_random(&OpCases::reduce, 1e-4, FLT_MIN); }
TEST_P(Gpu, Softmax) { check_random(&OpCases::softmax, 1e-6); }
TEST_P(Gpu, LayerNorm) { check_random(&OpCases::layer_norm, 1e-5); }
TEST_P(Gpu, MatMul) { check_random(&OpCases::matmul, 2e-6, 25); }
TEST_P(Gpu, Conv) { check_convolutions(&ConvCases::conv, 24); }
TEST_P(Gpu, DeepConv) { check_convolutions(&ConvCases::deep_conv, 6); }
TEST_P(Gpu, Depthwise) { check_convolutions(&ConvCases::depthwise, 20); }
TEST_P(Gpu, SplitConv) { check_convolutions(&ConvCases::split_conv, 6); }
TEST_P(Gpu, Dense) { check_convolutions(&ConvCases::dense, 8); }

TEST_P(Gpu, PoolAndLrnGradients) { check_gradients(&OpCases::window_gradient, 60, 1e-6); }
TEST_P(Gpu, ActivationGradients) { check_gradients(&OpCases::activation_gradient, 120, 2e-6); }
TEST_P(Gpu, Normalization) { check_gradients(&OpCases::normalization, 96, 2e-6); }
TEST_P(Gpu, Dropout) { check_gradients(&OpCases::dropout, 20, 1e-6); }

// Indices that are not constant would send these to the CPU.
TEST_P(Gpu, GatherAndScatterAddWithConstantIndices) {
  const auto draw = [](uint32_t seed) {
    TaskCase test = OpCases(seed).scatter_add();
    test.task.inputs[1] = {dense_view(test.tensors[1]->type()), test.tensors[1]};
    return test;
  };
  check_gradients(draw, 30, 5e-6);
  for (uint32_t seed = 0; seed < cases(30); ++seed) {
    TaskCase test = OpCases(seed).gather();
    test.task.inputs[1] = {dense_view(test.tensors[1]->type()), test.tensors[1]};
    check(test, 0, 1);
  }
}

TEST_P(Gpu, WeightGradients) {
  const auto draw = [](uint32_t seed) {
    ConvCases random(seed);
    return random.weight_gradient(seed % 3 == 0 ? random.depthwise() : random.conv());
  };
  check_gradients(draw, 30, 2e-5);
}

TEST_P(Gpu, WeightsThatComeAtRunTime) {
  const auto draw = [](uint32_t seed) {
    ConvCases random(seed);
    return random.with_variable_weights(
        (random.*
         std::array{&ConvCases::conv, &ConvCases::dense, &ConvCases::depthwise}.at(seed % 3))());
  };
  check_gradients(draw, 25, 2e-5);
}

TEST_P(Gpu, ALargeMeanLeavesTheVarianceOfManyRowsRight) {
  const auto draw = [](uint32_t seed) {
    std::mt19937 random(seed);
    Tensor x = random_tensor({4, 20, 50, 50}, random);
    for (float& value : x.mutable_values<float>()) value += 1000;
    TaskCase test(Moments{});
    test.input(x, channels_last_view(x.type(), 20));
    for (const TensorType& type : test.output_types()) test.output(dense_view(type));
    return test;
  };
  check_gradients(draw, 1, 2e-6);
}

TEST_P(Gpu, EveryFunctionKeepsNanAndMatchesTheReference) {
  const Tensor x = Tensor::of<float>({10}, {NAN, -30, -2.5F, -0.3F, 0, 1e-3F, 0.5F, 1.5F, 4, 30});
  for (int kind = 0; kind <= static_cast<int>(Function::round); ++kind) {
    SCOPED_TRACE(to_string(static_cast<Function>(kind)));
    TaskCase test(Unary{{static_cast<Function>(kind), 0.5F, 2}});
    check(test.input(x).output(dense_view(x.type())), 1e-6, 1);
  }
}

TEST_P(Gpu, RandomGraphsMatchTheReference) {
  for (uint32_t seed = 0; seed < cases(12) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    check_graph(RandomGraph(seed).draw(), 1e-4);
  }
}

TEST_P(Gpu, AnOpWithoutAKernelIsARowOnTheCpu) {
  Sketch net;
  const ValueId whole = net.op(Cast{DType::i32}, {net.mul(net.input({3, 50}), net.scalar(9))});
  const Graph graph = net.finish({net.relu(net.op(Cast{DType::f32}, {net.mul(whole, whole)}))});
  check_graph(graph, 0);
  const std::vector<StepInfo> steps = Plan(graph, backend()).steps();
  EXPECT_EQ(std::count_if(steps.begin(), steps.end(),
                          [](auto& step) { return step.kernel.name.starts_with("on the CPU"); }),
            2);
}

TEST_P(Gpu, SaysWhenItsMemoryRunsOutAndCarriesOn) {
  Sketch net;
  const ValueId x = net.input({1});
  const ValueId huge = net.relu(net.op(Broadcast{{1 << 19, 1 << 19}}, {x}));
  const Graph graph = net.finish({net.op(Reduce{Reduce::Kind::max, {1}}, {huge})});
  EXPECT_THAT([&] { Plan(graph, backend()).run(random_inputs(graph)); },
              fails_with("more of the GPU's memory"));
  Sketch small;
  check_graph(small.finish({small.relu(small.input({5}))}), 0);
}

TEST_P(Gpu, TimeLandsOnTheConvolutionAndRowsAddUp) {
  if (GetParam().device != "cuda") GTEST_SKIP() << "PoCL shares its cores with other tests";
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

// The weights of the later layers travel while the first run, and the results likewise.
TEST_P(Gpu, CopiesThatOverlapStepsArriveInOrder) {
  Sketch net;
  const Shape large{9 << 20};
  std::vector<ValueId> outputs{net.relu(net.input(large))};
  while (outputs.size() < 3) outputs.push_back(net.mul(outputs.back(), net.input(large)));
  const Graph graph = net.finish(outputs);
  const Plan plan(graph, backend());
  for (const float first : {2.F, 3.F}) {
    std::vector<Tensor> inputs;
    for (const float value : {first, first + 1, first + 2}) {
      const auto cells =
          inputs.emplace_back(Tensor::uninitialized({DType::f32, large})).mutable_values<float>();
      std::fill(cells.begin(), cells.end(), value);
    }
    std::vector results{Tensor::zeros(inputs[0].type()), Tensor::zeros(inputs[0].type()),
                        Tensor::zeros(inputs[0].type())};
    std::vector<float> seen;
    plan.run_observed(inputs, results,
                      [&](size_t port) { seen.push_back(results[port].values<float>().back()); });
    EXPECT_THAT(seen, ::testing::ElementsAre(first, first * (first + 1),
                                             first * (first + 1) * (first + 2)));
  }
}

TEST_P(Gpu, ListsTheKernelsUnderEachStepOnCuda) {
  Sketch net;
  const Graph graph =
      net.finish({net.op(Softmax{}, {net.conv(net.input({1, 3, 20, 20}), 8, 3, 2)})});
  const Plan plan(graph, backend());
  plan.run(random_inputs(graph));
  const auto kernels = plan.trace();
  ASSERT_EQ(kernels.empty(), GetParam().device != "cuda");
  if (kernels.empty()) return;
  ASSERT_EQ(kernels.size(), plan.steps().size());
  ASSERT_GE(kernels[1].size(), 2);
  EXPECT_EQ(kernels[1][0].name, "lamina_blocks");
  EXPECT_EQ(kernels[2].at(0).name, "lamina_Softmax");
  EXPECT_GT(kernels[2][0].time_ms, 0);
}

class GpuPrecision : public Gpu {
 protected:
  static std::string precision() { return GetParam().precision; }

  // A few roundings of the format.
  static double tolerance() {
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
    const auto gpu = on(GetParam().device, precision());
    std::mt19937 random(1);
    const std::vector inputs{random_tensor(gpu->plan.inputs()[0].shape, random)};
    expect_close(gpu->plan.run(inputs), on("cpu", "f32")->plan.run(inputs), 10 * tolerance());
  }
};

TEST_P(GpuPrecision, BranchingBlocksMatchTheReference) {
  check_graph(blocks(1), tolerance());
  if (cases(2) > 1) check_graph(blocks(24), tolerance());
}

// These take too long to compile for PoCL to run in each precision.
using GpuNetwork = GpuPrecision;

// Smooth functions, since a ReLU that rounding flips would change a gradient by much.
TEST_P(GpuNetwork, AStepOfTrainingMatchesTheCpu) {
  Sketch net;
  const auto layer = [&](ValueId x, int64_t filters, int64_t size, int64_t stride) {
    const ValueId sums = net.op(Conv{Sketch::window(size, stride)},
                                {x, net.input({filters, net.shape(x)[1], size, size})});
    const ValueId unused = net.weights({filters});
    return net.op(BatchNorm{.by_batch = true},
                  {sums, net.input({filters}), net.input({filters}), unused, unused});
  };
  const ValueId stem = net.unary(layer(net.input({6, 3, 61, 61}), 16, 7, 2), Function::tanh);
  const ValueId y = net.add(layer(stem, 32, 3, 2), layer(stem, 32, 1, 2));
  Graph graph = net.finish({net.pool(y, Pool::Kind::average, Sketch::window(3, 2))});
  GradientRequest request{.inputs = std::vector<size_t>(graph.inputs.size() - 1), .outputs = {0}};
  std::iota(request.inputs.begin(), request.inputs.end(), 1);
  add_gradients(graph, request);
  const std::vector<Tensor> inputs = random_inputs(graph);
  expect_close(Plan(graph, backend()).run(inputs), Plan(graph, open_backend({})).run(inputs),
               3 * tolerance());
}

TEST_P(GpuNetwork, ThreadsGetTheSameBitsAsOneRun) {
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

TEST_P(GpuNetwork, GoogLeNetMatchesTheCpu) { check_network("zoo:googlenet", 1); }
TEST_P(GpuNetwork, ResNet50MatchesTheCpu) { check_network("zoo:resnet50", 1); }

// A processor takes the register tiles, so the kernels for real GPUs are asked for by name.
using GpuKernel = Gpu;

TEST_P(GpuKernel, MatchesTheReference) {
  check_convolutions(&ConvCases::conv, 24);
  Sketch net;
  const ValueId x = net.input({1, 32, 9, 11});
  const Graph graph = net.finish({net.relu(net.add(net.conv(x, 32, 3), x))});
  check_graph(graph, 3e-6);
  const Plan plan(graph, backend());
  plan.load();
  EXPECT_THAT(plan.steps(),
              ::testing::Contains(::testing::Field(
                  &StepInfo::kernel,
                  ::testing::Field(&KernelInfo::name, ::testing::HasSubstr(GetParam().kernel)))));
}

const auto kName = ::testing::PrintToStringParamName();
using ::testing::Values;

INSTANTIATE_TEST_SUITE_P(, Gpu, Values(Setting{"cuda"}, Setting{"opencl"}), kName);
INSTANTIATE_TEST_SUITE_P(, GpuPrecision,
                         Values(Setting{"cuda"}, Setting{"cuda", "tf32"}, Setting{"cuda", "f16"},
                                Setting{"cuda", "bf16"}, Setting{"opencl"},
                                Setting{"opencl", "f16"}),
                         kName);
INSTANTIATE_TEST_SUITE_P(, GpuNetwork,
                         Values(Setting{"cuda"}, Setting{"cuda", "tf32"}, Setting{"cuda", "f16"},
                                Setting{"cuda", "bf16"}, Setting{"opencl"}),
                         kName);
INSTANTIATE_TEST_SUITE_P(, GpuKernel,
                         Values(Setting{"cuda", "f32", "winograd"},
                                Setting{"opencl", "f32", "tiled"},
                                Setting{"opencl", "f32", "winograd"},
                                Setting{"opencl", "f32", "clblast"}),
                         kName);

}  // namespace
}  // namespace lamina::testing
