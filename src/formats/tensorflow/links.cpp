#include "formats/tensorflow/links.h"

#include "core/error.h"

namespace lamina::tensorflow {

std::string node_name(std::string_view input) {
  if (is_control(input)) input.remove_prefix(1);
  return std::string(input.substr(0, input.find(':')));
}

Links::Links(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    if (node_name(node.name) != node.name) fail("'{}' cannot be the name of a layer", node.name);
    if (!entries_.emplace(node.name, Entry{&node}).second) {
      fail("two layers are named '{}'", node.name);
    }
  }
  for (Node& node : nodes) {
    for (const std::string& input : node.inputs) {
      const auto found = entries_.find(node_name(input));
      if (found == entries_.end()) {
        fail("{} reads '{}', which the graph lacks; if this is a .pbtxt for OpenCV, give its .pb",
             describe(node), input);
      }
      if (!is_control(input)) found->second.readers.push_back(&node);
    }
  }
}

const Links::Entry& Links::entry(std::string_view input) const {
  return entries_.at(node_name(input));
}

Node& Links::writer(std::string_view input) const { return *entry(input).node; }

Node* Links::sole_reader(const Node& node) const {
  return readers(node).size() == 1 ? readers(node).front() : nullptr;
}

}  // namespace lamina::tensorflow
