#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "lamina/tensor.h"

// An ONNX file or a TensorFlow graph as plain data: nodes that read and write named tensors.
namespace lamina::dataflow {

using Integers = std::vector<int64_t>;
using Names = std::vector<std::string>;

// Inside a function, stands for an attribute of the node that calls it.
struct CallerAttribute {
  std::string name;
};

// The empty state is any kind of attribute that no supported op has.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, Integers,
                               std::vector<float>, Tensor, CallerAttribute>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node;

// Nodes in running order. Initializers are Constant nodes.
struct Body {
  std::string attribute;  // for a branch, the attribute that holds it
  std::vector<Node> nodes;
  Names outputs;
};

struct Node {
  std::string name;
  std::string op;  // with its domain in front, unless that is the standard one
  int64_t opset = 0;
  Names inputs;  // an empty name is an absent input, or an output that nothing needs
  Names outputs;
  Attributes attributes;
  std::vector<Body> branches;
};

// "layer 'conv1' (Conv)", for messages.
inline std::string describe(const Node& node) {
  return "layer '" + node.name + "' (" + node.op + ")";
}

// The initializers that have seeded values, since their external data is not there.
struct Seeded {
  std::set<std::string> tensors;
  std::string absent_file;
};

struct Model {
  std::vector<TensorInfo> inputs;
  Body body;                                   // with the model's functions inlined
  std::map<std::string, TensorInfo> declared;  // the tensors whose rank the file states
  Seeded seeded;
};

// What is assumed of an input whose rank is unknown.
inline TensorInfo any_picture(std::string name, DType dtype = DType::f32) {
  return {std::move(name), dtype, Shape(4, kFreeDim)};
}

}  // namespace lamina::dataflow
