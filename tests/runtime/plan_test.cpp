#include <atomic>
#include <thread>

#include "runtime/memory_plan.h"
#include "support/sketch.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

// Not inlined, since the compiler would take the pairing of new and free for a mistake.
[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(std::max<size_t>(bytes, 1))) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t) noexcept { std::free(block); }

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;

void expect_no_overlap(const std::vector<Lifetime>& blocks, const MemoryPlan& plan) {
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_EQ(plan.offsets[a] % kArenaAlignment, 0);
    ASSERT_LE(plan.offsets[a] + blocks[a].bytes, plan.bytes);
    for (size_t b = 0; b < a; ++b) {
      ASSERT_TRUE(blocks[a].last_step < blocks[b].first_step ||
                  blocks[b].last_step < blocks[a].first_step ||
                  plan.offsets[a] + blocks[a].bytes <= plan.offsets[b] ||
                  plan.offsets[b] + blocks[b].bytes <= plan.offsets[a]);
    }
  }
}

TEST(MemoryPlan, BlocksAliveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (const int longest : {1, 3, 10, 40, 100, 1000}) {
    std::vector<Lifetime> blocks(400);
    for (Lifetime& block : blocks) {
      block = {random() % 10'000 + 1, static_cast<int>(random() % 100)};
      block.last_step = block.first_step + static_cast<int>(random() % longest);
    }
    expect_no_overlap(blocks, plan_memory(blocks));
  }
}

TEST(MemoryPlan, AChainNeedsTwoBlocks) {
  std::vector<Lifetime> blocks(10'000);
  for (int step = 0; step < 10'000; ++step) blocks[step] = {1024, step, step + 1};
  EXPECT_EQ(plan_memory(blocks).bytes, 2048);
}

TEST(MemoryPlan, PrefersWhatWasFreedLast) {
  const std::vector<Lifetime> blocks{{1024, 0, 1}, {1024, 0, 2}, {1024, 3, 4}};
  EXPECT_THAT(plan_memory(blocks).offsets, ElementsAre(0, 1024, 1024));
}

Graph small_network() {
  Sketch net;
  const ValueId x = net.relu(net.conv(net.input({1, 3, 16, 16}), 16, 3));
  const ValueId pooled =
      net.pool(net.add(net.conv(x, 16, 3), x), Pool::Kind::max, net.window(3, 2));
  const ValueId mean = net.op(Reduce{Reduce::Kind::mean, {2, 3}}, {pooled});
  return net.finish({net.op(Softmax{}, {net.matmul(net.reshape(mean, {1, 16}), 10)})});
}

TEST(Plan, StepsTellTheirLayersWorkAndMemory) {
  const std::vector<StepInfo> steps = Plan(small_network(), open_backend({})).steps();
  ASSERT_EQ(steps.size(), 6);
  constexpr size_t kMap = size_t{16} * 16 * 16 * 4;
  const StepInfo& second = steps[1];
  EXPECT_EQ(second.name, "layer2");
  EXPECT_EQ(second.type, "Conv");
  EXPECT_THAT(second.layers, ElementsAre(2, 3));
  EXPECT_THAT(second.shapes, ElementsAre(Shape{1, 16, 16, 16}));
  EXPECT_EQ(second.flops, 2 * 16 * 16 * 16 * 16 * 9);
  EXPECT_EQ(second.traffic_bytes, 2 * kMap + second.kernel.weight_bytes);
  EXPECT_EQ(second.allocated_bytes, kMap);
  EXPECT_EQ(second.peak_bytes, 2 * kMap + second.kernel.scratch_bytes);
  EXPECT_EQ(second.in_use_bytes, kMap);
  EXPECT_EQ(steps.back().in_use_bytes, 40);
}

TEST(Plan, RefusesTheWrongTensors) {
  const Plan plan(small_network(), open_backend({}));
  const std::vector inputs{Tensor::zeros({DType::f32, {1, 3, 16, 15}})};
  EXPECT_THAT([&] { plan.run({}); }, fails_with("0 input tensors came, expected 1"));
  EXPECT_THAT([&] { plan.run(inputs); },
              fails_with("input 'x0' is float32 1x3x16x15, expected float32 1x3x16x16"));
}

TEST(Plan, RunningIntoGivenTensorsAllocatesNothing) {
  const Graph graph = small_network();
  const Plan plan(graph, open_backend({.threads = 2}));
  const std::vector<Tensor> inputs = random_inputs(graph);
  std::vector<Tensor> outputs = plan.run(inputs);
  std::vector<double> step_ms(plan.steps().size());
  const int64_t before = allocations;
  plan.run(inputs, outputs);
  plan.run(inputs, outputs, step_ms);
  EXPECT_EQ(allocations - before, 0);
}

TEST(Plan, ConcurrentRunsKeepToTheirOwnMemory) {
  const Graph graph = small_network();
  const Plan plan(graph, open_backend({.threads = 2}));
  std::vector<std::jthread> threads;
  for (const uint32_t seed : {1, 2, 3, 4}) {
    threads.emplace_back([&, seed] {
      const std::vector<Tensor> inputs = random_inputs(graph, seed);
      const std::vector<Tensor> expected = reference::evaluate(graph, inputs);
      for (int run = 0; run < 20; ++run) expect_close(plan.run(inputs), expected, 1e-4);
    });
  }
}

TEST(Plan, TakesTensOfThousandsOfLayers) {
  Sketch net;
  const ValueId x = net.input({1, 2, 2, 2});
  ValueId deep = net.conv(x, 2);
  ValueId nested = net.relu(x);
  std::vector<ValueId> wide(10'000);
  for (ValueId& branch : wide) {
    deep = net.mul(deep, net.scalar(-1));
    nested = net.concat({nested, net.relu(x)});
    branch = net.conv(x, 1);
  }
  ValueId sum = wide[0];
  for (const ValueId branch : wide) sum = net.op(Binary{Binary::Kind::maximum}, {sum, branch});
  const Graph graph = net.finish({deep, nested, sum});
  const std::vector<Tensor> outputs =
      Plan(graph, open_backend({"reference"})).run(random_inputs(graph));
  const Graph first = net.finish({graph.nodes[0].output()});
  expect_close({outputs[0]}, Plan(first, open_backend({"reference"})).run(random_inputs(graph)),
               1e-6);
}

}  // namespace
}  // namespace lamina::testing
