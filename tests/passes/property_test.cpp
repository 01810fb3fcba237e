#include <set>
#include <utility>

#include "passes/layout/program.h"
#include "passes/optimize.h"
#include "passes/random_graph.h"

namespace lamina::testing {
namespace {

constexpr uint32_t kGraphs = 600;

std::set<int64_t> cells(const View& view, const Address& address) {
  std::vector<int64_t> offsets{address.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    for (const int64_t offset : std::exchange(offsets, {})) {
      for (int64_t cell = 0; cell < view.shape[axis]; ++cell) {
        offsets.push_back(offset + cell * view.strides[axis] * int64_t{sizeof(float)});
      }
    }
  }
  return {offsets.begin(), offsets.end()};
}

template <class... Ops>
bool is_any(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

void expect_layout_rules(const Task& task) {
  EXPECT_FALSE((is_any<Reshape, Transpose, Slice, Broadcast, Concat>(task.op)));
  if (!is_any<Conv, SplitConv, Pool, Lrn, Resize, Dense>(task.op)) return;
  const View& data = task.input(kData)->view;
  const int axis = is_any<Dense>(task.op) ? data.rank() - 1 : 1;
  const bool planar = is_any<Conv>(task.op) && std::get<Conv>(task.op).groups == 1 &&
                      data.shape[1] <= kMaxPlanarChannels && is_dense(data);
  EXPECT_TRUE(planar || row_pitch(data, axis) != 0);
  EXPECT_FALSE(task.input(kData)->constant);
  if (const Operand* residual = task.input(kResidual)) {
    EXPECT_NE(row_pitch(residual->view, axis), 0);
  }
  for (const View& output : task.outputs) EXPECT_NE(row_pitch(output, axis), 0);
}

void expect_safe_writes(const Program& program, const ProgramStep& step, size_t output) {
  const Address& address = step.outputs[output];
  const View& view = step.task.outputs[output];
  const Buffer& buffer = program.buffers[address.buffer];
  const std::set<int64_t> written = cells(view, address);
  ASSERT_GT(view.size(), 0);
  EXPECT_EQ(std::ssize(written), view.size());
  EXPECT_NE(buffer.space, Location::Space::input);
  EXPECT_GE(*written.begin(), 0);
  EXPECT_LT(*written.rbegin(), buffer.bytes);
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index].buffer != address.buffer) continue;
    const View& input = step.task.input(index)->view;
    const bool may_be_in_place = is_any<Unary, Binary, Affine>(step.task.op) || index == kResidual;
    if (may_be_in_place && step.inputs[index] == address && input.strides == view.strides) continue;
    for (const int64_t cell : cells(input, step.inputs[index]))
      ASSERT_FALSE(written.contains(cell));
  }
}

TEST(RandomGraphs, StepsKeepThePromisesMadeToKernels) {
  for (uint32_t seed = 0; seed < kGraphs; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph = RandomGraph(seed).draw();
    const int64_t mode = seed % 3;  // as imported, not fused, fused
    if (mode > 0) optimize(graph, mode == 2);
    verify(graph);
    const Program program = lay_out(graph);
    for (const ProgramStep& step : program.steps) {
      expect_layout_rules(step.task);
      for (size_t out = 0; out < step.outputs.size(); ++out) expect_safe_writes(program, step, out);
      EXPECT_TRUE(mode == 2 || step.layers.size() <= 1);
    }
  }
}

class RandomPlans : public ::testing::TestWithParam<std::tuple<std::string, bool>> {};

TEST_P(RandomPlans, AgreeWithTheOriginalGraph) {
  const auto& [device, fuse] = GetParam();
  const std::shared_ptr<Backend> backend = open_backend({.device = device, .threads = 1});
  for (uint32_t seed = 0; seed < kGraphs; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = RandomGraph(seed).draw();
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    expect_close(Plan(graph, backend, {fuse}).run(inputs), reference::evaluate(graph, inputs),
                 1e-4);
    expect_close(inputs, random_inputs(graph, seed), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(On, RandomPlans,
                         ::testing::Combine(::testing::Values("reference", "cpu"),
                                            ::testing::Bool()));

}  // namespace
}  // namespace lamina::testing
