#pragma once

#include "graph/graph.h"

namespace lamina {

// Whether there is a node, and its op is one of these.
template <class... Ops>
bool is_op(const Node* node) {
  return node != nullptr && (std::holds_alternative<Ops>(node->op) || ...);
}

// The node's op, or null if there is no node or it has another op.
template <class Known>
const Known* op_of(const Node* node) {
  return node == nullptr ? nullptr : std::get_if<Known>(&node->op);
}

}  // namespace lamina
