#pragma once

#include <optional>

#include "formats/dataflow/model.h"

namespace lamina::tensorflow {

using dataflow::Attributes;
using dataflow::Integers;
using dataflow::Names;
using dataflow::Node;

// A GraphDef as plain data. Nodes come in any order and list no outputs. An input is "name" for a
// node's first output, "name:1" for its second, or "^name" if it only has to run first.
//
// An attribute that names an element type holds its DType as a number. A Placeholder has a "shape"
// unless its rank is unknown.
struct Definition {
  std::vector<Node> nodes;
  std::set<std::string> seeded;  // the constants that stand in for trained weights
};

// Drops the ":0" of a node's first output.
inline std::string tensor_name(std::string name) {
  if (name.ends_with(":0")) name.resize(name.size() - 2);
  return name;
}

// Null unless the node has this attribute, with this kind of value.
template <class T>
const T* find_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

}  // namespace lamina::tensorflow
