#include "backends/cpu/choosing_backend.h"
#include "backends/cpu/conv/balance.h"
#include "backends/cpu/conv/zeros.h"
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
      return any_choice(choices, cases, seed % 4 == 0 ? 60 : 4);
    };
    const TaskCase test = (cases.*draw)();
    expect_matches(backend, seed % 5 == 1 ? cases.with_variable_weights(test) : test);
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
    const TaskCase test = seed % 4 == 0 ? cases.conv() : cases.depthwise();
    expect_matches(*backend, seed % 5 == 1 ? cases.with_variable_weights(test) : test);
  }
}

TEST_P(ConvKernels, DirectOnlyUsesNoReducedMultiplicationForm) {
  const auto backend = cpu::open({.threads = 2, .direct_only = true});
  for (uint32_t seed = 0; seed < 40; ++seed) {
    const std::string name = backend->prepare(ConvCases(seed).conv().task)->info().name;
    EXPECT_THAT(name, ::testing::AnyOf("direct", "gemm", "depthwise"));
  }
}

TEST_P(ConvKernels, SkipsChannelsThatAreZeroInNeighbouringPixels) {
  if (cpu::zero_routines() == nullptr) GTEST_SKIP() << "this instruction set has no picking tiles";
  ChoosingBackend backend(2);
  backend.choose = [](const std::vector<ConvChoice>& choices) { return choices.back(); };
  std::mt19937 random(1);
  // Live in a quarter of the channels, in none, and in one alone, which takes the plain product.
  for (const int64_t period : {4, 0, 1000}) {
    Tensor x = random_tensor({1, 960, 5, 7}, random);
    for (int64_t i = 0; i < x.size(); ++i) {
      if (period == 0 || i / 35 % period != 3) x.mutable_values<float>()[i] = 0;
    }
    TaskCase test(Conv{});
    test.input(x, channels_last_view(x.type(), 960))
        .constant(random_tensor({112, 960, 1, 1}, random));
    test.constant(random_tensor({112}, random))
        .output(channels_last_view(test.output_types()[0], 112));
    const TaskResult result = run_task(backend, test);
    EXPECT_LT(relative_error(result.outputs[0], test.expected()[0]), kDirectTolerance);
    EXPECT_GE(result.kernel.gain, 4 * 1.5 * 0.99);
  }
}

TEST_P(ConvKernels, TheInstructionSetOutlastsAQuestionAboutIt) {
  const int64_t lanes = cpu::vector_lanes();
  EXPECT_EQ(cpu::open({.threads = 1})->device().instruction_set, GetParam());
  EXPECT_EQ(cpu::vector_lanes(), lanes);
}

// Whatever lies after the gains or a row must not reach the sums.
TEST_P(ConvKernels, ScalingReadsNothingPastItsDepth) {
  if (cpu::tile_set(cpu::Product::mixed, 1).max_rows == 0) GTEST_SKIP() << "no mixed product";
  std::vector<float> values(32, NAN);
  std::fill_n(values.begin(), 6, 1.0F);
  std::vector<float> scaled(32);
  cpu::RowFacts facts{};
  cpu::balance_routines().scale_rows(values.data(), 0, scaled.data(), 0, 1, 6, values.data(), facts,
                                     0);
  EXPECT_EQ(facts.scales[0], 1);
  EXPECT_EQ(facts.terms[0], 2);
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
