#pragma once

#include <unordered_map>

#include "formats/tensorflow/definition.h"

namespace lamina::tensorflow {

inline bool is_control(std::string_view input) { return input.starts_with('^'); }

// Who writes and who reads each tensor, as the nodes stood when this was made.
class Links {
 public:
  // Throws if a name is given twice, or is read and not given.
  explicit Links(std::vector<Node>& nodes);

  Node& writer(std::string_view input) const;

  // Those that take its data, once for each time that they do.
  const std::vector<Node*>& readers(const Node& node) const { return entry(node.name).readers; }
  Node* sole_reader(const Node& node) const;

 private:
  struct Entry {
    Node* node;
    std::vector<Node*> readers;
  };

  const Entry& entry(std::string_view input) const;

  std::unordered_map<std::string, Entry> entries_;
};

// "conv" for "conv", "conv:1" and "^conv".
std::string node_name(std::string_view input);

}  // namespace lamina::tensorflow
