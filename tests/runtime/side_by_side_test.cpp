#include "support/sketch.h"

namespace lamina::testing {
namespace {

// Small convolutions that branch and join at random, with residuals that are overwritten in place.
Graph branching_network(uint32_t seed) {
  std::mt19937 random(seed);
  Sketch sketch(seed);
  std::vector values{sketch.conv(sketch.input({1, 16, 6, 6}), 32)};
  const auto recent = [&] {
    return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 5)];
  };
  for (int layer = 0; layer < 24; ++layer) {
    const int64_t size = random() % 3 == 0 ? 1 : 3;
    switch (random() % 5) {
      case 0: values.push_back(sketch.add(sketch.conv(recent(), 32, size), recent())); break;
      case 1:
        values.push_back(
            sketch.concat({sketch.conv(recent(), 16, 3), sketch.conv(recent(), 16, 3)}));
        break;
      default: values.push_back(sketch.conv(recent(), 32, size));
    }
  }
  return sketch.finish({values.end() - 4, values.end()});
}

TEST(SideBySide, BranchesOverlapAndGiveTheReferencesResults) {
  int64_t overlapped = 0;
  for (uint32_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = branching_network(seed);
    const std::vector<Tensor> inputs = random_inputs(graph);
    const Plan plan(graph, open_backend({.threads = 2 + static_cast<int>(seed % 4)}));
    std::vector<Tensor> outputs = plan.run(inputs);
    expect_close(outputs, Plan(graph, open_backend({"reference"})).run(inputs), 1e-4);

    std::vector<double> step_ms(plan.steps().size(), -1);
    plan.run(inputs, outputs, step_ms);
    EXPECT_THAT(step_ms, ::testing::Each(::testing::Gt(0)));
    for (const StepInfo& step : plan.steps()) {
      overlapped += step.kernel.name.ends_with("beside") ? 1 : 0;
    }
  }
  EXPECT_GT(overlapped, 60);
}

}  // namespace
}  // namespace lamina::testing
