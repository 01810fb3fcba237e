#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"

namespace lamina {

using ValueId = int32_t;  // an index into Graph::values
using LayerId = int32_t;  // an index into Graph::layers

inline constexpr ValueId kAbsent = -1;  // stands for an optional input that is not given

// A layer as the model's file has it, in the source framework's names and layout.
struct SourceLayer {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;
  std::vector<TensorInfo> outputs;
  int64_t parameters = 0;      // weights that no earlier layer counted
  bool backward = false;       // stands for the backward pass of the layer with this name
  bool channels_last = false;  // its nodes have as NCHW the pictures that the file has as NHWC
};

struct Value {
  TensorType type;
  std::optional<Tensor> constant;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<LayerId> layers;  // all that this node does the work of; the first names it

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  ValueId output() const { return outputs.front(); }
};

struct Port {
  std::string name;
  ValueId value = kAbsent;

  // Set on an output that users never see. It holds the number of real cells along an axis of an
  // earlier output: see graph/counted.h.
  struct Counts {
    size_t output;
    int axis;
  };
  std::optional<Counts> counts;
};

// A float32 constant of the model's file, in the file's layout: weights, or running statistics.
struct Parameter {
  // An ONNX initializer's or a TensorFlow node's name. In Caffe it is "layer[blob]".
  std::string name;
  ValueId value = kAbsent;

  struct Blob {
    LayerId layer;
    int index;
  };
  std::vector<Blob> blobs;  // in Caffe: the one that names it, then those that share it
};

// A network with every shape known. Each value is written once, and nodes are in running order.
struct Graph {
  std::vector<SourceLayer> layers;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  // These two hold until `optimize`. A derivation is a node that the importer folded: it tells how
  // a constant follows from parameters. They are in running order, and name no layer.
  std::vector<Parameter> parameters;
  std::vector<Node> derivations;

  ValueId add_value(TensorType type);
  ValueId add_constant(Tensor tensor);

  // Checks the op against its inputs and makes its output values. The caller places the node.
  Node make_node(Op op, std::vector<ValueId> node_inputs, std::vector<LayerId> node_layers);

  const TensorType& type(ValueId id) const { return values.at(id).type; }
  const Shape& shape(ValueId id) const { return type(id).shape; }
  const Tensor* constant(ValueId id) const;  // null unless the value is present and constant
  Operands operands(const Node& node) const;

  // "layer 'conv1' (Convolution)", for messages.
  std::string describe(const Node& node) const;
};

// Throws if a value is read before it is written, is written twice, or has the wrong type.
void verify(const Graph& graph);

}  // namespace lamina
