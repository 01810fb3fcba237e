#include "train/head.h"

#include <numeric>

#include "core/error.h"
#include "passes/gradient/parameters.h"
#include "passes/rewriter.h"

namespace lamina::train {
namespace {

// Appends a node to the last layer.
ValueId add(Graph& graph, Op op, std::vector<ValueId> inputs) {
  const auto layer = static_cast<LayerId>(graph.layers.size() - 1);
  graph.nodes.push_back(graph.make_node(std::move(op), std::move(inputs), {layer}));
  return graph.nodes.back().output();
}

ValueId scalar(Graph& graph, float value) {
  return graph.add_constant(Tensor::of<float>({}, {value}));
}

void check_classifier(const Graph& graph) {
  if (graph.outputs.size() != 1) {
    fail("it has {} outputs; name the class scores with --outputs", graph.outputs.size());
  }
  const Shape& shape = graph.shape(graph.outputs[0].value);
  if (shape.size() < 2 || std::count(shape.begin() + 1, shape.end(), 1) < std::ssize(shape) - 2) {
    fail("output '{}' has shape {}, expected a classifier's one score for each class",
         graph.outputs[0].name, to_string(shape));
  }
}

// Follows the scores back to the last product with weights.
Node find_head(const Graph& graph) {
  ValueId wanted = graph.outputs[0].value;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->output() != wanted) continue;
    std::vector<ValueId> computed = node->inputs;
    std::erase_if(computed, [&](ValueId id) { return id == kAbsent || graph.constant(id); });
    if (is_op<Conv, Dense, MatMul>(&*node)) return *node;
    if (computed.size() != 1)
      fail("the scores come from several branches, in {}", graph.describe(*node));
    wanted = computed[0];
  }
  fail("no convolution or inner product leads to the scores");
}

void drop_unused(Graph& graph) {
  rewrite(graph, {}, false);
  const std::vector<int> uses = count_uses(graph);
  std::erase_if(graph.parameters, [&](const Parameter& one) { return uses[one.value] == 0; });
}

}  // namespace

std::string replace_head(Graph& graph, int64_t classes) {
  check_classifier(graph);
  const int64_t batch = graph.shape(graph.inputs.at(0).value).at(0);
  const Node old = find_head(graph);
  const std::string name = graph.layers[old.layers.at(0)].name;
  ValueId features = old.inputs[kData];
  graph.outputs = {{name, features}};
  unfold_parameters(graph);
  drop_unused(graph);

  graph.layers.push_back({name, "InnerProduct"});
  if (is_op<Conv>(&old)) features = add(graph, Reduce{Reduce::Kind::mean, {2, 3}}, {features});
  const int64_t width = graph.type(features).size() / batch;
  std::vector inputs{add(graph, Reshape{{batch, width}}, {features})};
  for (const Shape& shape : {Shape{classes, width}, Shape{classes}}) {
    const Parameter::Blob blob{static_cast<LayerId>(graph.layers.size() - 1),
                               static_cast<int>(inputs.size() - 1)};
    inputs.push_back(graph.add_constant(Tensor::zeros({DType::f32, shape})));
    graph.parameters.push_back({fmt::format("{}[{}]", name, blob.index), inputs.back(), {blob}});
  }
  graph.outputs = {{name, add(graph, Dense{}, inputs)}};
  return name;
}

void add_probabilities(Graph& graph) {
  graph.layers.push_back({"prob", "Softmax"});
  graph.outputs = {{"prob", add(graph, Softmax{}, {graph.outputs[0].value})}};
}

// A tie counts as a miss, as in Caffe.
ValueId add_loss(Graph& graph) {
  const ValueId scores = graph.outputs[0].value;
  const int64_t batch = graph.shape(scores)[0];
  std::vector<float> numbers(graph.shape(scores)[1]);
  std::iota(numbers.begin(), numbers.end(), 0);
  graph.inputs.push_back({"label", graph.add_value({DType::f32, {batch}})});
  graph.layers.push_back({"loss", "SoftmaxWithLoss"});
  const auto row_sums = [&](ValueId rows) {
    return add(graph, Reduce{Reduce::Kind::sum, {1}}, {rows});
  };
  const auto is_less = [&](ValueId a, ValueId b) {
    return add(graph, Cast{DType::f32}, {add(graph, Binary{Binary::Kind::less}, {a, b})});
  };

  const ValueId labels = add(graph, Reshape{{batch, 1}}, {graph.inputs.back().value});
  const ValueId classes = graph.add_constant(Tensor::of({std::ssize(numbers)}, numbers));
  const ValueId logs = add(graph, Softmax{1, true}, {scores});
  const ValueId is_label = add(graph, Binary{Binary::Kind::equal}, {labels, classes});
  const ValueId chosen = row_sums(add(graph, Select{}, {is_label, logs, scalar(graph, 0)}));
  const ValueId beaten = row_sums(is_less(logs, chosen));
  graph.outputs = {{"accuracy", is_less(scalar(graph, numbers.back() - 1), beaten)},
                   {"loss", add(graph, Unary{{Activation::Kind::negate}}, {chosen})}};
  return logs;
}

}  // namespace lamina::train
