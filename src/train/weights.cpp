#include "train/weights.h"

#include <unordered_map>

#include "core/error.h"
#include "core/math.h"
#include "core/pages.h"

namespace lamina::train {
namespace {

// A Caffe blob that layers share goes by the name of each.
std::vector<std::string> names_of(const Graph& graph, const Parameter& parameter) {
  std::vector names{parameter.name};
  for (const Parameter::Blob& blob : parameter.blobs) {
    names.push_back(fmt::format("{}[{}]", graph.layers[blob.layer].name, blob.index));
  }
  return names;
}

}  // namespace

Tensor& weights_of(Graph& graph, size_t parameter) {
  return graph.values[graph.parameters[parameter].value].constant.value();
}

const Tensor& weights_of(const Graph& graph, size_t parameter) {
  return graph.values[graph.parameters[parameter].value].constant.value();
}

std::vector<bool> share_weights(const Graph& from, Graph& to) {
  std::unordered_map<std::string, size_t> by_name;
  for (size_t index = 0; index < from.parameters.size(); ++index) {
    for (const std::string& name : names_of(from, from.parameters[index])) by_name[name] = index;
  }
  std::vector<bool> shared(to.parameters.size());
  for (size_t index = 0; index < to.parameters.size(); ++index) {
    const auto found = by_name.find(to.parameters[index].name);
    if (found == by_name.end()) continue;
    const Tensor& trained = weights_of(from, found->second);
    Tensor& own = weights_of(to, index);
    if (own.shape() != trained.shape()) {
      fail("'{}' has shape {} in training, but {} outside it", found->first,
           to_string(trained.shape()), to_string(own.shape()));
    }
    own = trained;
    shared[index] = true;
  }
  return shared;
}

std::vector<LayerId> parameter_layers(const Graph& graph) {
  std::vector<LayerId> readers(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && !node.layers.empty()) readers[input] = node.layers.front();
    }
  }
  std::vector<LayerId> layers;
  layers.reserve(graph.parameters.size());
  for (const Parameter& parameter : graph.parameters) layers.push_back(readers[parameter.value]);
  return layers;
}

std::vector<Tensor> adjacent_tensors(const std::vector<Shape>& shapes) {
  constexpr int64_t kCacheLine = 64;
  const auto bytes_for = [](const Shape& shape) {
    return round_up(element_count(shape) * int64_t{sizeof(float)}, kCacheLine);
  };
  size_t total = 0;
  for (const Shape& shape : shapes) total += bytes_for(shape);
  const auto pages = std::make_shared<Pages>(total);
  const std::byte* next = pages->data();
  std::vector<Tensor> tensors;
  for (const Shape& shape : shapes) {
    tensors.push_back(Tensor::borrow({DType::f32, shape}, next, pages));
    next += bytes_for(shape);
  }
  return tensors;
}

std::span<float> span_of(Tensor& first, Tensor& last) {
  return {first.mutable_values<float>().data(), last.mutable_values<float>().data() + last.size()};
}

}  // namespace lamina::train
