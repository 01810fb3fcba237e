// Convolutions in 16 and 8 bits, with and without the CPU's dot-product instructions.

#include "backends/cpu/choosing_backend.h"
#include "backends/cpu/conv/narrow.h"
#include "backends/cpu/topology.h"

namespace lamina::testing {
namespace {

using cpu::ConvChoice;
using cpu::Product;

class NarrowConv : public OnEachInstructionSet {
 protected:
  void TearDown() override {
    cpu::dot_products() = present_;
    OnEachInstructionSet::TearDown();
  }

  // Takes turns with none of the CPU's extensions, those for vectors, and all.
  void vary_dot_products(uint32_t seed) {
    cpu::dot_products() = seed % 3 > 0 ? present_ : cpu::DotProducts{};
    if (seed % 3 == 1) cpu::dot_products().amx = false;
  }

  static bool has(Product product) {
    return cpu::tile_set(product, 1).max_rows > 0 && cpu::narrow_routines(product).rows != nullptr;
  }

  // Makes the back end pick among the algorithms with this product, where there are any.
  void prefer(Product product, ConvCases& cases) {
    backend_.narrow_products = {product};
    backend_.choose = [product, &cases](std::vector<ConvChoice> choices) {
      const ConvChoice first = choices.front();
      std::erase_if(choices, [&](const ConvChoice& choice) { return choice.product != product; });
      if (choices.empty()) choices = {first};
      return any_choice(choices, cases, 5);
    };
  }

  ChoosingBackend backend_{3};

 private:
  cpu::DotProducts present_ = cpu::dot_products();
};

TaskCase any_layer(ConvCases& cases, uint32_t seed) {
  switch (seed % 10) {
    case 0: return cases.deep_conv();
    case 1: return cases.dense();
    case 2: return cases.split_conv();
    default: return cases.conv();
  }
}

Tensor as_floats(const Tensor& tensor) { return reference::evaluate(Cast{}, {tensor})[0]; }

// Rounding to bfloat16 costs each operand 1.7e-3, and to int8 up to 1e-2.
double tolerance_of(Product product, const std::string& kernel) {
  if (product == Product::int8) return 2e-2;
  return product == Product::bf16 || kernel.starts_with("winograd") ? 4e-3 : 4e-4;
}

TEST_P(NarrowConv, FloatLayersStayWithinTheirPrecision) {
  if (!has(Product::int16)) GTEST_SKIP() << "this instruction set rounds no rows";
  constexpr std::array kProducts{Product::bf16, Product::int16, Product::int16_mixed,
                                 Product::int8};
  for (uint32_t seed = 0; seed < 280; ++seed) {
    SCOPED_TRACE(seed);
    vary_dot_products(seed);
    const Product product = kProducts[seed / 10 % kProducts.size()];
    if (!has(product)) continue;
    ConvCases cases(seed);
    prefer(product, cases);
    const TaskCase test = any_layer(cases, seed);
    const TaskResult result = run_task(backend_, test);
    EXPECT_THAT(result.kernel.name, ::testing::HasSubstr(std::string(number_format(product))));
    const std::vector<Tensor> expected = test.expected();
    for (size_t index = 0; index < expected.size(); ++index) {
      EXPECT_LT(relative_error(result.outputs[index], expected[index]),
                tolerance_of(product, result.kernel.name))
          << result.kernel.name << " on " << describe(test.task);
    }
  }
}

// Equal entries are the worst case for overflow.
TEST_P(NarrowConv, NoSumOverflowsAndEachPixelHasItsOwnScale) {
  for (const Product product : {Product::int16, Product::int16_mixed, Product::int8}) {
    if (!has(product)) continue;
    ConvCases cases(1);
    prefer(product, cases);
    for (const int64_t channels : {1, 12, 16, 1536, 4000}) {
      const std::vector<float> pixels{1e-12F, 0, -3, 1e12F, NAN};
      std::vector<float> values;
      for (const float pixel : pixels) values.insert(values.end(), channels, pixel);
      TaskCase test(Dense{});
      test.input(Tensor::of({5, channels}, values));
      test.constant(Tensor::of({3, channels}, std::vector(3 * channels, 0.5F)));
      test.output(dense_view(test.output_types()[0]));
      EXPECT_TRUE(agrees(run_task(backend_, test).outputs[0], test.expected()[0], 2e-3, 1e-30))
          << number_format(product) << " with " << channels << " channels";
    }
  }
}

// Only a sum that falls within rounding error of the middle between two steps may differ.
void expect_same_steps(const TaskResult& result, const TaskCase& test) {
  const Tensor actual = as_floats(result.outputs[0]);
  const Tensor expected = as_floats(test.expected()[0]);
  const double step = result.outputs[0].dtype() == DType::u8 ? 1 : 0.0251;
  int64_t different = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double difference = std::abs(actual.values<float>()[i] - expected.values<float>()[i]);
    ASSERT_LE(difference, 1.1 * step) << result.kernel.name << " on " << describe(test.task);
    different += difference > 1e-3 * step ? 1 : 0;
  }
  EXPECT_LE(different, 1 + expected.size() / 1000) << result.kernel.name;
}

TEST_P(NarrowConv, QuantizedLayersAreExactByDefault) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    vary_dot_products(seed);
    ConvCases cases(seed);
    const TaskCase test = cases.quantized(seed % 5 == 0    ? cases.depthwise()
                                          : seed % 25 == 1 ? cases.deep_conv()
                                                           : cases.conv());
    const TaskResult result =
        run_task(*cpu::open({.threads = 1 + static_cast<int>(seed % 2)}), test);
    EXPECT_THAT(result.kernel.name, ::testing::AnyOf("gemm int8", "direct int8", "depthwise"));
    expect_same_steps(result, test);
  }
}

TEST_P(NarrowConv, QuantizedLayersMayUseWinogradsAlgorithm) {
  if (!has(Product::int16)) GTEST_SKIP() << "this instruction set rounds no rows";
  int64_t tiled = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    ConvCases cases(seed);
    prefer(seed % 2 == 0 && has(Product::int16_mixed) ? Product::int16_mixed : Product::int16,
           cases);
    const TaskCase test = cases.quantized(cases.conv());
    const TaskResult result = run_task(backend_, test);
    tiled += result.kernel.name.starts_with("winograd") ? 1 : 0;
    // One step of the output, and one of the sum before a residual.
    const double most = result.outputs[0].dtype() == DType::u8 ? 2 : 0.05;
    const Tensor actual = as_floats(result.outputs[0]);
    const Tensor expected = as_floats(test.expected()[0]);
    EXPECT_THAT(actual.values<float>(),
                ::testing::Pointwise(::testing::FloatNear(most), expected.values<float>()))
        << result.kernel.name;
  }
  EXPECT_GT(tiled, 20);
}

INSTANTIATE_TEST_SUITE_P(Cpu, NarrowConv, ::testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lamina::testing
