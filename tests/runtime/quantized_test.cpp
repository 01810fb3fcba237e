#include "backends/cpu/backend.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Graphs as quantised files have them. Scales are powers of two, so that every engine is exact.
class Stored : public Sketch {
 public:
  using Sketch::Sketch;

  ValueId store(ValueId x, Quantization steps, DType dtype = DType::u8) {
    return op(Dequantize{steps}, {op(Quantize{steps, dtype}, {x})});
  }

  ValueId stored_conv(ValueId x, int64_t channels, int64_t size) {
    Tensor weights = Tensor::uninitialized({DType::i8, {channels, shape(x)[1], size, size}});
    for (int8_t& weight : weights.mutable_values<int8_t>())
      weight = static_cast<int8_t>(random()());
    return op(Conv{window(size)}, {x, op(Dequantize{{1.F / 512}}, {constant(weights)})});
  }
};

class Quantized : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { cpu::use_instruction_set(GetParam()); }
  void TearDown() override { cpu::use_instruction_set(cpu::instruction_sets().front()); }

  // Compares the plans with and without integer ops to the graph as it is written. Gives the
  // kernels of the former.
  std::vector<std::string> check(const Graph& graph, double tolerance = 0) {
    const std::vector<Tensor> inputs = random_inputs(graph);
    const std::vector<Tensor> expected = reference::evaluate(graph, inputs);
    const Plan plan(graph, cpu_);
    expect_close(plan.run(inputs), expected, tolerance);
    expect_close(Plan(graph, cpu_, {.fuse = false}).run(inputs), expected, tolerance);
    expect_close(Plan(graph, open_backend({.device = "reference"})).run(inputs), expected,
                 tolerance);
    std::vector<std::string> kernels;
    for (const StepInfo& step : plan.steps()) kernels.push_back(step.kernel.name);
    return kernels;
  }

  std::shared_ptr<Backend> cpu_ = cpu::open({.threads = 2});
};

TEST_P(Quantized, PairsOfProductsNeverSaturate) {
  Stored net;
  const ValueId weights = net.constant(Tensor::of<int8_t>({1, 2, 1, 1}, {127, 127}));
  const ValueId x = net.store(net.input({1, 2, 5, 5}), {});
  const Plan plan(net.finish({net.op(Conv{}, {x, net.op(Dequantize{}, {weights})})}), cpu_);
  EXPECT_THAT(plan.steps().at(1).kernel.name, ::testing::HasSubstr("int8"));
  const std::vector inputs{Tensor::of({1, 2, 5, 5}, std::vector(50, 255.F))};
  EXPECT_THAT(floats(plan.run(inputs)[0]), Each(64770));
}

TEST_P(Quantized, QuantizeRoundsToEvenAndSaturates) {
  Stored net;
  const Plan plan(net.finish({net.op(Quantize{{2, 11}}, {net.input({8})})}), cpu_);
  const std::vector inputs{Tensor::of<float>({8}, {1, 3, -5, 1e30F, -1e30F, INFINITY, NAN, 488})};
  const Tensor y = plan.run(inputs)[0];
  EXPECT_THAT(std::vector(y.values<uint8_t>().begin(), y.values<uint8_t>().end()),
              ElementsAre(11, 13, 9, 255, 0, 255, 0, 255));
}

TEST_P(Quantized, PoolsMatchTheirDefinition) {
  std::mt19937 random(1);
  const auto draw = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const auto kind = trial % 2 == 0 ? Pool::Kind::max : Pool::Kind::average;
    const Window window{{draw(2, 3), draw(2, 4)},
                        {draw(1, 2), draw(1, 2)},
                        {draw(1, 2), 1},
                        {draw(0, 1), draw(0, 1)},
                        {draw(0, 1), draw(0, 1)}};
    const Quantization steps{1.F / 32, static_cast<int32_t>(draw(0, 255))};
    Stored net;
    const ValueId x =
        net.store(net.input({draw(1, 2), draw(1, trial % 4 == 0 ? 300 : 80), 5, 4}), steps);
    ValueId y = net.op(Pool{kind, window, {0, 0}, draw(0, 1) == 1}, {x});
    // No average lies half way between two steps of this scale.
    const Quantization other{0.0412345F, 99};
    if (trial % 3 > 0) y = net.store(y, trial % 3 == 1 && kind == Pool::Kind::max ? steps : other);
    EXPECT_THAT(check(net.finish({y}), 1e-6), ::testing::Contains(::testing::HasSubstr("uint8")));
  }
}

TEST_P(Quantized, ABlockStaysInBytes) {
  for (const DType dtype : {DType::u8, DType::i8}) {
    const int32_t zero = dtype == DType::u8 ? 0 : -128;
    const Quantization positive{1.F / 16, zero};
    const Quantization centred{1.F / 8, zero + 120};
    Stored net;
    const ValueId x = net.store(net.input({2, 3, 6, 5}), centred, dtype);
    const ValueId stem = net.store(net.relu(net.stored_conv(x, 20, 3)), positive, dtype);
    // Saturation stands for this branch's ReLU.
    const ValueId branch = net.store(net.stored_conv(stem, 20, 1), positive, dtype);
    const ValueId sum = net.store(net.add(branch, stem), centred, dtype);
    const ValueId signs = net.store(net.stored_conv(sum, 7, 3), centred, dtype);
    const ValueId side = net.store(net.relu(signs), centred, dtype);
    const ValueId both = net.store(net.concat({sum, side}), centred, dtype);
    const std::vector<std::string> kernels = check(net.finish({net.stored_conv(both, 1, 1)}), 1e-6);
    ASSERT_EQ(kernels.size(), 5);
    EXPECT_THAT(std::vector(kernels.begin() + 1, kernels.end()),
                Each(::testing::HasSubstr("int8")));
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Quantized, ::testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lamina::testing
