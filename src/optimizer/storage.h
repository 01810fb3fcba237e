#pragma once

#include "graph/graph.h"

namespace lamina::optimizer {

// Which activations an int8 model holds as uint8. The choice is the one that engines expect: around
// each convolution, dense layer, sum, pool and concatenation, and after a ReLU rather than before.
struct Storage {
  struct Value {
    bool is_stored = false;
    bool is_only_stored = false;  // its writer makes no floats
    ValueId group = kAbsent;      // those of one group share a scale and a zero point
  };
  std::vector<Value> values;
  std::vector<bool> reads_stored;  // by node
};

// `in_float` says of each node whether it must stay out of this.
Storage plan_storage(const Graph& graph, const std::vector<bool>& in_float);

// Whether the node is a Conv or Dense with constant weights and bias.
bool can_be_integer(const Graph& graph, const Node& node);

}  // namespace lamina::optimizer
