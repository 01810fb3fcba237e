#include "backends/cpu/choosing_backend.h"
#include "support/conv_cases.h"

namespace lamina::testing {
namespace {

using cpu::ConvChoice;
using ConvKernels = OnEachInstructionSet;

constexpr double kDirectTolerance = 2e-6;
constexpr double kWinogradTolerance = 3e-5;

void expect_matches(Backend& backend, const TaskCase& test) {
  const TaskResult result = run_task(backend, test);
  const std::vector<Tensor> expected = test.expected();
  const bool winograd = result.kernel.name.starts_with("winograd");
  EXPECT_NE(result.kernel.name, "reference");
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_LT(relative_error(result.outputs[index], expected[index]),
              winograd ? kWinogradTolerance : kDirectTolerance)
        << result.kernel.name << " on " << to_string(test.tensors[kData]->shape()) << " with "
        << to_string(test.tensors[kWeights]->shape());
  }
}

// Any algorithm, with any grid of jobs.
void check_random_choices(TaskCase (ConvCases::*draw)(), uint32_t count) {
  ChoosingBackend backend(3);
  for (uint32_t seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    ConvCases cases(seed);
    backend.product = seed % 3 == 0 ? cpu::Product::mixed_from_memory : cpu::Product::mixed;
    backend.choose = [&](const std::vector<ConvChoice>& choices) {
      ConvChoice choice = choices[cases.between(0, std::ssize(choices) - 1)];
      choice.row_blocks = cases.between(1, seed % 4 == 0 ? 60 : 4);
      choice.column_parts = cases.between(1, 3);
      return choice;
    };
    expect_matches(backend, (cases.*draw)());
  }
}

TEST_P(ConvKernels, ConvolutionsMatchTheReference) { check_random_choices(&ConvCases::conv, 300); }
TEST_P(ConvKernels, LongSumsMatchTheReference) { check_random_choices(&ConvCases::deep_conv, 25); }
TEST_P(ConvKernels, SiblingsMatchTheReference) { check_random_choices(&ConvCases::split_conv, 40); }
TEST_P(ConvKernels, DenseLayersMatchTheReference) { check_random_choices(&ConvCases::dense, 40); }

TEST_P(ConvKernels, ThePlannersChoicesMatchTheReference) {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    ConvCases cases(1000 + seed);
    const auto backend = cpu::open({.threads = static_cast<int>(1 + seed % 3)});
    expect_matches(*backend, seed % 4 == 0 ? cases.conv() : cases.depthwise());
  }
}

TEST_P(ConvKernels, DirectOnlyUsesNoReducedMultiplicationForm) {
  const auto backend = cpu::open({.threads = 2, .direct_only = true});
  for (uint32_t seed = 0; seed < 40; ++seed) {
    const std::string name = backend->prepare(ConvCases(seed).conv().task)->info().name;
    EXPECT_THAT(name, ::testing::AnyOf("direct", "gemm", "depthwise"));
  }
}

// Planning alone, for any number of threads, on layers far larger than a test could run.
TEST(ConvPlanner, SharesALargeLayerAmongAllThreadsAndCutsItsMultiplies) {
  cpu::ConvProblem problem{.input_size = {1080, 1920},
                           .channels = 64,
                           .input_pitch = 64,
                           .window = {.kernel = {3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}},
                           .output_size = {1080, 1920},
                           .parts = {{64, 64}}};
  for (const int threads : {1, 2, 7, 64}) {
    const ConvChoice choice =
        cpu::choose(problem, {16, 1 << 20, threads, cpu::Product::plain}, false);
    EXPECT_GE(choice.row_blocks * choice.column_parts, threads);
    EXPECT_GE(choice.tile[0] * choice.tile[1], 16);
    EXPECT_EQ(choice.product, cpu::Product::plain);
  }
}

TEST(ConvPlanner, TakesASmallerTileWhereTheWeightsAreUsedOnlyOnce) {
  cpu::ConvProblem problem{.input_size = {9, 9},
                           .channels = 512,
                           .input_pitch = 512,
                           .window = {.kernel = {3, 3}},
                           .output_size = {7, 7},
                           .parts = {{512, 512}}};
  const cpu::Machine machine{16, 1 << 20, 1, cpu::Product::mixed};
  const Pair single = cpu::choose(problem, machine, false).tile;
  problem.batch = 64;
  const Pair batched = cpu::choose(problem, machine, false).tile;
  EXPECT_LT(single[0] * single[1], batched[0] * batched[1]);
}

INSTANTIATE_TEST_SUITE_P(Cpu, ConvKernels, ::testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lamina::testing
