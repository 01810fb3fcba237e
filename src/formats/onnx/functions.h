#pragma once

#include "formats/onnx/model.h"

namespace lamina::onnx {

// Branches within branches, or calls within calls.
inline constexpr int kMaxNesting = 32;

// An op that the model defines in terms of others.
struct Function {
  int64_t opset = 0;
  Names inputs;
  Attributes defaults;
  Body body;
};

using Functions = std::map<std::string, Function>;  // by Node::op

// Replaces each call by the function's nodes, named "call/node", and gives every node its opset.
Body inline_functions(const Body& body, int64_t opset, const Functions& functions);

}  // namespace lamina::onnx
