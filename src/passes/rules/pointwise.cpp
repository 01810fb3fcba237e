#include <map>

#include "passes/constants.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

constexpr Pair kOnes{1, 1};

// The op, if the node is an ungrouped, unpadded 1x1 convolution.
const Conv* pointwise(const Node* node) {
  const auto* conv = op_of<Conv>(node);
  const bool is_pointwise = conv != nullptr && conv->groups == 1 && conv->window.kernel == kOnes &&
                            !conv->window.is_padded();
  return is_pointwise ? conv : nullptr;
}

// The stride that all of these have; ones if any of them reads every pixel.
Pair common_stride(const std::vector<Node*>& readers) {
  std::optional<Pair> stride;
  for (const Node* reader : readers) {
    const Conv* conv = pointwise(reader);
    if (conv == nullptr) return kOnes;
    if (stride.value_or(conv->window.strides) != conv->window.strides) return kOnes;
    stride = conv->window.strides;
  }
  return stride.value_or(kOnes);
}

// Gives a convolution a stride. Returns the Slices that its residual then needs, last first.
std::vector<Node> set_stride(Graph& graph, Node& node, const Pair& stride, const Shape& shape) {
  std::get<Conv>(node.op).window.strides = stride;
  graph.values[node.output()].type.shape = shape;
  std::vector<Node> slices;
  if (node.input(kResidual) == kAbsent) return slices;
  for (const int axis : {2, 3}) {
    const Slice slice{axis, 0, shape[axis], stride[axis - 2]};
    slices.insert(slices.begin(), graph.make_node(slice, {node.inputs[kResidual]}, node.layers));
    node.inputs[kResidual] = slices.front().output();
  }
  return slices;
}

bool can_join_siblings(const Graph& graph, const Node& node) {
  return pointwise(&node) != nullptr && node.input(kResidual) == kAbsent &&
         graph.constant(node.inputs[kWeights]) != nullptr &&
         (node.input(kBias) == kAbsent || graph.constant(node.inputs[kBias]) != nullptr);
}

Tensor deferred_zeros(int64_t count) {
  return Tensor::deferred({DType::f32, {count}}, [](int64_t, std::span<std::byte> out) {
    std::fill(out.begin(), out.end(), std::byte{0});
  });
}

Node join_siblings(Graph& graph, const std::vector<Node*>& siblings) {
  SplitConv split{std::get<Conv>(siblings[0]->op).window};
  Node joined;
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  for (const Node* sibling : siblings) {
    const int64_t channels = graph.shape(sibling->output())[1];
    const Tensor* bias = graph.constant(sibling->input(kBias));
    split.parts.push_back({channels, std::get<Conv>(sibling->op).activation});
    weights.push_back(*graph.constant(sibling->inputs[kWeights]));
    biases.push_back(bias != nullptr ? *bias : deferred_zeros(channels));
    joined.outputs.push_back(sibling->output());
    for (const LayerId layer : sibling->layers) {
      if (std::find(joined.layers.begin(), joined.layers.end(), layer) == joined.layers.end()) {
        joined.layers.push_back(layer);
      }
    }
  }
  joined.op = std::move(split);
  joined.inputs = {siblings[0]->inputs[kData], graph.add_constant(stack_rows(std::move(weights))),
                   graph.add_constant(stack_rows(std::move(biases)))};
  return joined;
}

}  // namespace

ValueId convolve_before_pool(Rewriter& rewriter, const Node& node) {
  // An addition in a pool, which waits for memory, takes as long as this many in a convolution.
  constexpr double kPoolCost = 4;
  const Conv* conv = pointwise(&node);
  const Node* first = rewriter.sole_producer(node.inputs[kData]);
  const auto* pool = op_of<Pool>(first);
  if (conv == nullptr || conv->window.strides != kOnes || node.input(kResidual) != kAbsent ||
      pool == nullptr || pool->kind != Pool::Kind::average || first->input(1) != kAbsent ||
      !pool->activation.is_identity()) {
    return kAbsent;
  }
  const Shape input = rewriter.shape(first->inputs[0]);
  const Shape output = rewriter.shape(node.output());
  const auto cost = [&](const Shape& convolved, const Shape& pooled) {
    const auto product = [](int64_t a, int64_t b) { return 1.0 * a * b; };
    return product(convolved[2], convolved[3]) * product(input[1], output[1]) +
           product(output[2], output[3]) * product(pooled[1], pool->window.taps()) * kPoolCost;
  };
  if (output[1] >= input[1] || cost(input, output) >= cost(output, input)) return kAbsent;

  Pool last = *pool;
  last.activation = conv->activation;
  const ValueId narrow =
      rewriter.add(Conv{}, {first->inputs[0], node.inputs[kWeights]}, node.layers);
  return rewriter.add(last, {narrow, node.input(kBias)}, first->layers);
}

// Works backwards, so that a stride keeps moving up.
void skip_unread_pixels(Graph& graph) {
  // Null stands for any use other than as a node's data.
  std::vector<std::vector<Node*>> readers(graph.values.size());
  for (const Port& output : graph.outputs) readers[output.value].push_back(nullptr);
  for (Node& node : graph.nodes) {
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId id = node.inputs[index];
      if (id != kAbsent) readers[id].push_back(index == kData ? &node : nullptr);
    }
  }
  std::vector<std::vector<Node>> slices(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    if (!is_op<Conv>(&node) || op_of<Conv>(&node)->window.strides != kOnes) continue;
    const std::vector<Node*>& users = readers[node.output()];
    const Pair stride = common_stride(users);
    if (stride == kOnes) continue;
    Shape shape = graph.shape(users[0]->output());
    shape[1] = graph.shape(node.output())[1];
    slices[index] = set_stride(graph, node, stride, shape);
    for (Node* user : users) std::get<Conv>(user->op).window.strides = kOnes;
  }
  std::vector<Node> nodes;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    nodes.insert(nodes.end(), slices[index].rbegin(), slices[index].rend());
    nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

void merge_sibling_convs(Graph& graph) {
  // Each part is another stream of stores, and another buffer that is alive early.
  constexpr size_t kMaxParts = 8;
  std::vector<std::vector<Node*>> families;
  std::map<std::pair<ValueId, Pair>, size_t> newest;  // by input and stride
  for (Node& node : graph.nodes) {
    if (!can_join_siblings(graph, node)) continue;
    const auto [entry, is_new] =
        newest.try_emplace({node.inputs[kData], std::get<Conv>(node.op).window.strides});
    if (is_new || families[entry->second].size() == kMaxParts) {
      entry->second = families.size();
      families.emplace_back();
    }
    families[entry->second].push_back(&node);
  }
  for (const std::vector<Node*>& siblings : families) {
    if (siblings.size() < 2) continue;
    Node joined = join_siblings(graph, siblings);
    for (Node* sibling : siblings) sibling->outputs.clear();
    *siblings.front() = std::move(joined);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

}  // namespace lamina
