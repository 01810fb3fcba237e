#include "optimizer/family.h"

#include "core/error.h"
#include "formats/onnx/writer.h"
#include "passes/optimize.h"
#include "runtime/shapes.h"

namespace lamina::optimizer {
namespace {

// A step of 2^k changes whether a size is even after k halvings, on which padding may depend.
// The widths are no multiple of the heights, so that neither passes for the other.
constexpr std::array<Pair, 8> kSteps{
    {{1, 3}, {2, 10}, {4, 4}, {8, 24}, {16, 16}, {32, 96}, {64, 64}, {128, 384}}};

// A batch of 1 makes some reshapes look like no change at all.
constexpr int64_t kBatch = 2;

Shapes settle(const std::vector<TensorInfo>& inputs, int64_t batch, const Pair& size) {
  Shapes shapes;
  for (const TensorInfo& input : inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    if (!shape.empty() && shape[0] == kFreeDim) shape[0] = batch;
    size_t next = 0;
    for (int64_t& cells : shape) {
      if (cells == kFreeDim) cells = size[next++ % 2];
    }
  }
  return shapes;
}

Graph simplified(const Network& network, const Shapes& shapes) {
  Graph graph = build_graph(network, shapes).graph;
  simplify(graph);
  return graph;
}

bool takes(const Network& network, const Shapes& shapes) {
  try {
    build_graph(network, shapes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Pair allowed_size(const Network& network, const std::vector<TensorInfo>& inputs,
                  std::optional<Pair> likely) {
  std::vector<Pair> sizes{{224, 224}, {256, 256}, {299, 299}, {512, 512}, {64, 64}};
  if (likely) sizes.insert(sizes.begin(), *likely);
  for (const Pair& size : sizes) {
    if (takes(network, settle(inputs, 1, size))) return size;
  }
  return sizes[0];  // whose error the caller then meets
}

}  // namespace

std::vector<TensorInfo> with_channels(const Network& network, std::vector<TensorInfo> inputs) {
  constexpr int64_t kMaxChannels = 16;
  const auto is_unstated = [](const TensorInfo& input) {
    return input.shape == Shape(4, kFreeDim);
  };
  const auto unstated = std::find_if(inputs.begin(), inputs.end(), is_unstated);
  if (unstated == inputs.end()) return inputs;
  std::vector<std::vector<TensorInfo>> taken;
  for (int64_t channels = 1; channels <= kMaxChannels && taken.size() < 2; ++channels) {
    std::vector<TensorInfo> trial = inputs;
    for (TensorInfo& input : trial) {
      if (is_unstated(input)) input.shape[network.info().format == "tensorflow" ? 3 : 1] = channels;
    }
    if (takes(network, first_shapes(network, trial, {}))) taken.push_back(trial);
  }
  if (taken.size() == 1) return taken[0];
  fail(
      "input '{0}' has no stated shape; give one with --shape {0}=DIMS, and --free batch,size to "
      "leave axes free",
      unstated->name);
}

Shapes first_shapes(const Network& network, const std::vector<TensorInfo>& inputs,
                    std::optional<Pair> size) {
  return settle(inputs, 1, allowed_size(network, inputs, size));
}

Family build_family(const Network& network, const std::vector<TensorInfo>& inputs,
                    std::optional<Pair> size) {
  const bool frees_batch = settle(inputs, 1, {1, 1}) != settle(inputs, 2, {1, 1});
  const bool frees_size = settle(inputs, 1, {1, 1}) != settle(inputs, 1, {2, 2});
  const Pair base = frees_size ? allowed_size(network, inputs, size) : Pair{};
  Family family{.to_run = {settle(inputs, 1, base)}};
  std::vector<std::pair<Pair, Graph>> graphs;
  graphs.emplace_back(base, simplified(network, settle(inputs, kBatch, base)));
  for (const Pair& step : frees_size ? std::span<const Pair>(kSteps) : std::span<const Pair>()) {
    const Pair larger{base[0] + step[0], base[1] + step[1]};
    try {
      graphs.emplace_back(larger, simplified(network, settle(inputs, kBatch, larger)));
      family.allowed.push_back(settle(inputs, kBatch, larger));
    } catch (const Error&) {
      continue;  // a network may take only multiples of some size
    }
  }
  if (frees_batch || frees_size) {
    family.to_run.push_back(settle(inputs, kBatch + 1, graphs[graphs.size() > 1 ? 1 : 0].first));
  }

  // At some sizes a crop or a pad changes nothing and is gone, so the longest graph is the general
  // one.
  const auto fullest = std::max_element(
      graphs.begin(), graphs.end(),
      [](const auto& a, const auto& b) { return a.second.nodes.size() < b.second.nodes.size(); });
  const Pair own_size = fullest->first;
  family.graph = std::move(fullest->second);
  graphs.erase(fullest);
  for (auto& [its_size, graph] : graphs) {
    if (onnx::has_same_nodes(family.graph, graph)) family.resized.push_back(std::move(graph));
  }
  if (frees_size && family.resized.size() < 2) fail("the network takes too few other sizes");
  for (const int64_t batch : {3, 7}) {
    if (frees_batch) family.resized.push_back(simplified(network, settle(inputs, batch, own_size)));
  }
  return family;
}

}  // namespace lamina::optimizer
