#include "backends/cpu/backend.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

// The inputs come through views, so that the kernels meet strides of every kind.
Graph detection_graph(uint32_t seed) {
  Sketch sketch(seed);
  const ValueId map = sketch.op(Slice{1, 1, 1 + seed * 7}, {sketch.input({2, 40, 6, 9})});
  const ValueId regions = sketch.constant(
      Tensor::of<float>({3, 5}, {0, 1, 2, 9, 7, 1, -4, 3, 30, 8, 1, 40, 40, 50, 50}));
  const ValueId boxes = sketch.transpose(sketch.input({2, 4, 50}), {0, 2, 1});
  const ValueId scores = sketch.op(Slice{2, 49, 50, -1}, {sketch.input({2, 3, 50})});
  const Suppression rule{.min_score = 0, .max_overlap = 0.2F, .max_visited = 20};
  return sketch.finish({
      sketch.op(RoiPool{{2, 3}, 0.5F}, {map, regions}),
      sketch.op(RoiAlign{{3, 2}, 0.5F, seed % 3}, {map, regions}),
      sketch.op(Cast{}, {sketch.op(TopK{static_cast<int>(seed % 3), 1 + seed % 2}, {scores})}),
      sketch.op(Cast{}, {sketch.op(NonMaxSuppression{rule}, {boxes, scores})}),
      sketch.op(DetectionOutput{.suppression = rule, .max_per_image = 30},
                {sketch.reshape(boxes, {2, 50, 1, 4}), sketch.transpose(scores, {0, 2, 1}),
                 sketch.weights({2, 50, 4})}),
  });
}

TEST(CpuDetection, AgreesWithTheReferenceOnEveryInstructionSet) {
  for (const std::string& name : cpu::instruction_sets()) {
    cpu::use_instruction_set(name);
    for (uint32_t seed = 0; seed < 6; ++seed) {
      SCOPED_TRACE(name + ", seed " + std::to_string(seed));
      const Graph graph = detection_graph(seed);
      const std::vector<Tensor> inputs = random_inputs(graph, seed);
      expect_close(Plan(graph, cpu::open({.threads = 2})).run(inputs),
                   reference::evaluate(graph, inputs), 1e-6);
    }
  }
  cpu::use_instruction_set(cpu::instruction_sets().front());
}

}  // namespace
}  // namespace lamina::testing
