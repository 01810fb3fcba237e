#pragma once

#include "graph/graph.h"

// What becomes of Quantize and Dequantize before and after the rules for floats.
namespace lamina {

// Whether an op on a constant of this type makes weights from 8-bit ones. Folding leaves such a
// node, since a back end or a file may want the integers.
inline bool restores_weights(const Op& op, const TensorType& input) {
  return std::holds_alternative<Dequantize>(op) && size_of(input.dtype) == 1 && input.rank() > 1;
}

bool is_quantized(const Graph& graph);

// With `integer_products`, convolutions, dense layers and pools read integers where a Dequantize
// stands before them. Without it, no quantised op is left. Either way, other weights become floats.
void lower_quantized(Graph& graph, bool fuse, bool integer_products);

// Those ops then take on the residual, the activation and the Quantize that follow them.
void fuse_quantized(Graph& graph, bool fuse);

}  // namespace lamina
