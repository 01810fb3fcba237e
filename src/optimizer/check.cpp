#include "optimizer/check.h"

#include <random>

#include "core/error.h"
#include "core/replace_file.h"
#include "graph/counted.h"
#include "passes/is_op.h"
#include "passes/quantized.h"
#include "runtime/shapes.h"

namespace lamina::optimizer {
namespace {

void check_shapes(const Graph& copy, const Graph& original) {
  const std::vector<TensorInfo> got = visible_outputs(copy);
  const std::vector<TensorInfo> expected = visible_outputs(original);
  if (got.size() != expected.size())
    fail("the copy has {} outputs, expected {}", got.size(), expected.size());
  for (size_t index = 0; index < got.size(); ++index) {
    if (got[index].shape == expected[index].shape) continue;
    fail("output '{}' of the copy is {}, expected {}", expected[index].name,
         to_string(got[index].shape), to_string(expected[index].shape));
  }
}

Graph before_choices(const Graph& graph) {
  std::vector<ValueId> values;
  for (const Node& node : graph.nodes) {
    if (is_op<DetectionOutput, NonMaxSuppression>(&node)) {
      values.insert(values.end(), node.inputs.begin(), node.inputs.begin() + 2);
    }
  }
  return values.empty() ? graph : probed(graph, values);
}

double largest(const std::vector<double>& errors) {
  return errors.empty() ? 0 : *std::max_element(errors.begin(), errors.end());
}

}  // namespace

std::unique_ptr<Network> reopen(std::string_view bytes, const std::filesystem::path& destination) {
  struct Draft {
    std::filesystem::path path;
    ~Draft() {
      std::error_code ignored;
      std::filesystem::remove(path, ignored);
    }
  };
  const Draft draft{absolute(destination).parent_path() /
                    fmt::format(".lamina-{:x}.onnx", std::random_device()())};
  replace_file(draft.path, bytes);
  return open_network(draft.path);
}

double check_copy(const Network& copy, const Network& original, const Family& family,
                  const std::shared_ptr<Backend>& backend) {
  // In a quantised model, a difference in the last bit of a float can become a whole step.
  const double tolerance = is_quantized(family.graph) ? 5e-2 : 1e-3;
  for (const Shapes& shapes : family.allowed) {
    check_shapes(build_graph(copy, shapes).graph, build_graph(original, shapes).graph);
  }
  double worst = 0;
  for (const Shapes& shapes : family.to_run) {
    const Subject model{build_graph(copy, shapes).graph, backend};
    const Subject truth{build_graph(original, shapes).graph, backend};
    check_shapes(model.graph, truth.graph);
    const Sample sample = seeded_sample(truth.graph);
    worst = std::max(worst, largest_error(model, truth, {&sample, 1}));
    if (worst > tolerance)
      fail("the copy's outputs differ from the original's by {:.2g} of their size", worst);
  }
  return worst;
}

double largest_error(const Subject& model, const Subject& truth, std::span<const Sample> samples) {
  return largest(output_errors({before_choices(model.graph), model.backend},
                               {before_choices(truth.graph), truth.backend}, samples));
}

}  // namespace lamina::optimizer
