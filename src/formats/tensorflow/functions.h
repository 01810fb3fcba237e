#pragma once

#include "formats/tensorflow/definition.h"

namespace lamina::tensorflow {

// Its nodes read an argument by name, and another node's output as "node:output:0".
struct Function {
  Names arguments;
  std::vector<Node> nodes;
  Names results;
};

using Functions = std::map<std::string, Function>;

// Puts the nodes of each called function, named "call/inner", into the graph. The call itself then
// only passes on their results. Keras freezes each grouped convolution as such a call.
void inline_calls(std::vector<Node>& nodes, const Functions& functions);

}  // namespace lamina::tensorflow
