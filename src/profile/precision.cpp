#include "profile/precision.h"

#include <cmath>
#include <unordered_map>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "formats/seeded.h"
#include "passes/is_op.h"
#include "profile/text.h"
#include "runtime/shapes.h"

namespace lamina {
namespace {

Tensor as_floats(const Tensor& tensor) {
  return tensor.dtype() == DType::f32 ? tensor : reference::evaluate(Cast{}, {tensor})[0];
}

// The float32 value that each layer ends with, if it has one.
std::vector<ValueId> layer_results(const Graph& graph) {
  std::vector<ValueId> results(graph.layers.size(), kAbsent);
  std::vector<bool> is_list(graph.values.size());  // of boxes, whose rows need not correspond
  const auto listed = [&](ValueId id) { return id != kAbsent && is_list[id]; };
  for (const Node& node : graph.nodes) {
    is_list[node.output()] = is_op<DetectionOutput, NonMaxSuppression>(&node) ||
                             std::any_of(node.inputs.begin(), node.inputs.end(), listed);
    const bool is_real = graph.type(node.output()).dtype == DType::f32 && !is_list[node.output()];
    for (const LayerId layer : node.layers) results[layer] = is_real ? node.output() : kAbsent;
  }
  return results;
}

// By the name of a layer, or of its output. Of layers that work in place, the last has the name.
std::unordered_map<std::string, LayerId> layers_by_name(const Graph& graph, Match match) {
  std::unordered_map<std::string, LayerId> layers;
  for (LayerId id = 0; id < std::ssize(graph.layers); ++id) {
    const SourceLayer& layer = graph.layers[id];
    if (match == Match::layers) layers[layer.name] = id;
    if (match == Match::tensors && layer.outputs.size() == 1) layers[layer.outputs[0].name] = id;
  }
  return layers;
}

// A value that goes straight into a Quantize is never in memory, so its integers are looked at.
void look_after_quantize(Graph& graph, std::vector<ValueId>& values) {
  std::unordered_map<ValueId, Node> undoings;
  for (const Node& node : graph.nodes) {
    if (const auto* quantize = std::get_if<Quantize>(&node.op)) {
      undoings[node.inputs[0]] = {Dequantize{quantize->output}, {node.output()}};
    }
  }
  for (ValueId& value : values) {
    const auto undoing = undoings.find(value);
    if (undoing == undoings.end()) continue;
    graph.nodes.push_back(graph.make_node(undoing->second.op, undoing->second.inputs, {}));
    value = graph.nodes.back().output();
  }
}

Graph build(const Network& network, const std::vector<Shape>& shapes) {
  const std::vector<TensorInfo>& inputs = network.info().inputs;
  if (inputs.size() != shapes.size()) {
    fail("{} has {} inputs, expected {}", network.info().name, inputs.size(), shapes.size());
  }
  return build_graph(network, shapes).graph;
}

// Every layer's output is kept, so one item of the batch is enough where the network allows it.
Graph build_for_one(const Network& network, std::vector<Shape>& shapes) {
  std::vector<Shape> single = shapes;
  for (Shape& shape : single) {
    if (shape.size() > 1) shape[0] = 1;
  }
  try {
    Graph graph = build(network, single);
    shapes = single;
    return graph;
  } catch (const Error&) {
    return build(network, shapes);
  }
}

}  // namespace

void ErrorSum::add(const Tensor& got, const Tensor& truth) {
  if (got.dtype() != truth.dtype() || got.size() != truth.size()) {
    difference_ = INFINITY;
    return;
  }
  const std::array floats{as_floats(got), as_floats(truth)};
  const float* a = floats[0].values<float>().data();
  const float* b = floats[1].values<float>().data();
  for (const float* end = a + got.size(); a != end; ++a, ++b) {
    const double difference = double{*a} - *b;
    if (std::isfinite(difference)) {
      difference_ += difference * difference;
      norm_ += double{*b} * *b;
    } else if (*a != *b && !(std::isnan(*a) && std::isnan(*b))) {
      difference_ = INFINITY;
    }
  }
}

double ErrorSum::value() const { return difference_ == 0 ? 0 : std::sqrt(difference_ / norm_); }

std::string format_error(double error) { return format_figure(100 * error) + "%"; }

Sample seeded_sample(const Graph& graph) {
  Sample sample;
  for (const Port& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    sample.push_back(type.dtype == DType::f32
                         ? seeded_tensor(type.shape, {0.5F, 0.49F}, sample.size())
                         : Tensor::zeros(type));
  }
  return sample;
}

Graph probed(Graph graph, const std::vector<ValueId>& values) {
  graph.outputs.clear();
  for (const ValueId value : values)
    graph.outputs.push_back({std::to_string(graph.outputs.size()), value});
  return graph;
}

std::vector<double> output_errors(Subject model, Subject truth, std::span<const Sample> samples) {
  auto plan = std::make_unique<const Plan>(std::move(model.graph), model.backend);
  const Plan true_plan(std::move(truth.graph), truth.backend);
  std::vector<ErrorSum> sums(plan->results().size());
  for (const Sample& sample : samples) {
    const std::vector<Tensor> got = plan->run(sample);
    if (&sample == &samples.back()) plan.reset();  // so one sample needs one model's memory
    const std::vector<Tensor> expected = true_plan.run(sample);
    for (size_t index = 0; index < sums.size(); ++index)
      sums[index].add(got[index], expected.at(index));
  }
  std::vector<double> errors(sums.size());
  std::transform(sums.begin(), sums.end(), errors.begin(), std::mem_fn(&ErrorSum::value));
  return errors;
}

void add_row_errors(std::vector<LayerRecord>& rows, Subject model, Subject truth, Match match,
                    std::span<const Sample> samples) {
  const auto own_layers = layers_by_name(model.graph, Match::layers);
  const auto true_layers = layers_by_name(truth.graph, match);
  const std::vector<ValueId> own_results = layer_results(model.graph);
  const std::vector<ValueId> true_results = layer_results(truth.graph);
  const auto true_result = [&](LayerId id) {
    const SourceLayer& layer = model.graph.layers[id];
    if (own_results[id] == kAbsent || layer.outputs.size() != 1) return kAbsent;
    const auto twin = true_layers.find(match == Match::layers ? layer.name : layer.outputs[0].name);
    const ValueId value = twin == true_layers.end() ? kAbsent : true_results[twin->second];
    const bool agrees =
        value != kAbsent && truth.graph.type(value) == model.graph.type(own_results[id]);
    return agrees ? value : kAbsent;
  };

  std::vector<LayerRecord*> measured;
  std::vector<ValueId> own_values;
  std::vector<ValueId> true_values;
  for (LayerRecord& row : rows) {
    LayerId last = -1;
    for (const std::string& name : row.source_layers) {
      const auto layer = own_layers.find(name);
      if (layer != own_layers.end() && true_result(layer->second) != kAbsent)
        last = std::max(last, layer->second);
    }
    if (last < 0 || row.direction != "forward") continue;
    measured.push_back(&row);
    own_values.push_back(own_results[last]);
    true_values.push_back(true_result(last));
  }
  if (measured.empty()) return;
  look_after_quantize(model.graph, own_values);
  const std::vector<double> errors =
      output_errors({probed(std::move(model.graph), own_values), model.backend},
                    {probed(std::move(truth.graph), true_values), truth.backend}, samples);
  for (size_t index = 0; index < errors.size(); ++index) {
    if (std::isfinite(errors[index])) measured[index]->error = errors[index];
  }
}

void add_errors(Profile& profile, const Session& session, const TensorMap& inputs,
                const std::optional<std::string>& float_model) {
  const LoadOptions& options = session.options();
  if (!float_model && options.precision == "f32") return;
  std::vector<Shape> shapes;
  shapes.reserve(profile.model.inputs.size());
  for (const TensorInfo& input : profile.model.inputs) shapes.push_back(input.shape);
  Graph graph = build_for_one(session.network(), shapes);
  Graph truth =
      float_model
          ? build(*open_network(*float_model, {{}, options.inputs, options.outputs}), shapes)
          : graph;

  Sample sample = seeded_sample(graph);
  for (size_t index = 0; index < sample.size(); ++index) {
    const auto given = inputs.find(graph.inputs[index].name);
    if (given != inputs.end())
      sample[index] = Tensor::borrow(sample[index].type(), given->second.data());
  }
  LoadOptions exact = options;
  exact.precision = "f32";
  add_row_errors(profile.layers, {std::move(graph), backend_for(options)},
                 {std::move(truth), backend_for(exact)},
                 float_model ? Match::tensors : Match::layers, {&sample, 1});
  const auto has_error = [](const LayerRecord& row) { return row.error.has_value(); };
  if (float_model && std::none_of(profile.layers.begin(), profile.layers.end(), has_error)) {
    fail("{} has no tensor with the name and shape of one in {}", *float_model,
         session.info().name);
  }
}

}  // namespace lamina
