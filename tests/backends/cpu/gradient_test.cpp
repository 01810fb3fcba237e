#include "backends/cpu/choosing_backend.h"
#include "backends/cpu/gradient/choice.h"
#include "support/op_cases.h"

namespace lamina::testing {
namespace {

class CpuGradients : public OnEachInstructionSet {
 protected:
  template <class Draw>
  static void check_random(uint32_t count, const Draw& draw, double tolerance) {
    const std::array backends{cpu::open({.threads = 1}), cpu::open({.threads = 3})};
    for (uint32_t seed = 0; seed < count && !HasFailure(); ++seed) {
      check(*backends[seed % 2], draw(seed), tolerance);
    }
  }

  static void check_ops(TaskCase (OpCases::*draw)(), uint32_t count, double tolerance) {
    check_random(count, [&](uint32_t seed) { return (OpCases(seed).*draw)(); }, tolerance);
  }

  static void check(Backend& backend, const TaskCase& test, double tolerance) {
    const TaskResult result = run_task(backend, test);
    SCOPED_TRACE(describe(test.task) + ", " + result.kernel.name);
    EXPECT_NE(result.kernel.name, "reference");
    expect_agreement(result.outputs, test.expected(), tolerance);
  }
};

TaskCase weight_gradient(const Window& window, const Tensor& x, const Tensor& dy) {
  TaskCase test(WeightGradient{window});
  for (const Tensor& input : {x, dy}) {
    test.input(input, channels_last_view(input.type(), input.shape()[1]));
  }
  return test.output(dense_view(test.output_types()[0]));
}

TEST_P(CpuGradients, PoolsAndLrn) { check_ops(&OpCases::window_gradient, 60, 1e-6); }
TEST_P(CpuGradients, Activations) { check_ops(&OpCases::activation_gradient, 120, 2e-6); }
TEST_P(CpuGradients, Normalization) { check_ops(&OpCases::normalization, 60, 2e-6); }
TEST_P(CpuGradients, Dropout) { check_ops(&OpCases::dropout, 20, 1e-6); }
TEST_P(CpuGradients, ScatterAdd) { check_ops(&OpCases::scatter_add, 30, 5e-6); }

TEST_P(CpuGradients, WeightsAsPlanned) {
  const auto draw = [](uint32_t seed) {
    ConvCases cases(seed);
    return cases.weight_gradient(seed % 3 == 0 ? cases.depthwise() : cases.conv());
  };
  check_random(18, draw, 2e-5);
}

TEST_P(CpuGradients, WeightsByEveryAlgorithmAndGrid) {
  ChoosingBackend backend(2);
  for (uint32_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ConvCases cases(seed);
    backend.make_other = [&](const Task& task, cpu::ThreadPool& pool) {
      const cpu::GradientProblem problem(task);
      const std::vector<Pair> tiles = cpu::gradient_tiles(problem);
      const auto up_to = [&](int64_t size, int64_t unit) {
        return cases.between(1, ceil_div(size, unit));
      };
      const cpu::GradientChoice choice{
          tiles[cases.between(0, std::ssize(tiles) - 1)],
          static_cast<cpu::Product>(seed % 3),
          cases.between(1, 200),
          cases.between(1, 2),
          up_to(problem.filters, cpu::kBlockRows),
          up_to(problem.channels, cpu::kBlockStrips * cpu::vector_lanes())};
      return cpu::make_weight_gradient(problem, choice, pool);
    };
    check(backend, cases.weight_gradient(cases.conv()), 2e-5);
  }
}

// Gradients are often tiny beside activations, and each channel has a size of its own.
TEST_P(CpuGradients, EachWeightKeepsItsDigitsWhateverTheScales) {
  std::mt19937 random(1);
  const Shape shape{2, 32, 14, 14};
  const Window window{.kernel = {3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}};
  const auto scale = [](int64_t channel, int exponent) {
    return channel == 5 ? 0 : std::ldexp(1.0F, exponent + static_cast<int>(channel));
  };
  Tensor x =
      reference::evaluate(Unary{{Activation::Kind::relu}}, {random_tensor(shape, random)})[0];
  Tensor dy = random_tensor(shape, random);
  const std::vector<float> unscaled = floats(weight_gradient(window, x, dy).expected()[0]);
  for (int64_t index = 0; index < x.size(); ++index) {
    x.mutable_values<float>()[index] *= scale(index / 196 % 32, -10);
    dy.mutable_values<float>()[index] *= scale(index / 196 % 32, -80);
  }
  ChoosingBackend backend(1);
  for (const Pair tile : {Pair{1, 1}, Pair{4, 4}}) {
    backend.make_other = [&](const Task& task, cpu::ThreadPool& pool) {
      return cpu::make_weight_gradient(cpu::GradientProblem(task), {tile, cpu::Product::mixed, 240},
                                       pool);
    };
    std::vector<float> actual =
        floats(run_task(backend, weight_gradient(window, x, dy)).outputs[0]);
    for (int64_t index = 0; index < std::ssize(actual); ++index) {
      const float factor = scale(index / 9 % 32, -10) * scale(index / 288, -80);
      ASSERT_TRUE(factor != 0 || actual[index] == 0);
      actual[index] = factor == 0 ? unscaled[index] : actual[index] / factor;
    }
    EXPECT_LT(relative_error(actual, unscaled), 1e-5);
  }
}

TEST_P(CpuGradients, ALargeMeanLeavesTheVarianceRight) {
  std::mt19937 random(1);
  Tensor x = random_tensor({4, 3, 50, 50}, random);
  for (float& value : x.mutable_values<float>()) value += 1000;
  TaskCase test(Moments{});
  test.input(x, channels_last_view(x.type(), 3));
  for (const TensorType& type : test.output_types()) test.output(dense_view(type));
  check(*cpu::open({.threads = 2}), test, 1e-4);
}

INSTANTIATE_TEST_SUITE_P(, CpuGradients, ::testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace lamina::testing
