#pragma once

#include "formats/tensorflow/rewrites.h"

namespace lamina::tensorflow {

struct Prepared {
  dataflow::Model model;
  NameSet decoded;  // the inputs that stand for a picture file which the graph would decode
};

// Puts the nodes in running order, and finds the inputs and the outputs. `kept` are the tensors at
// which the graph will be cut.
Prepared prepare(Definition definition, const NameSet& kept);

// Halves are computed as float32, and are float32 at the boundary too.
inline DType computed_type(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype;
}

// The element type that an attribute holds.
DType to_dtype(int64_t attribute);

}  // namespace lamina::tensorflow
