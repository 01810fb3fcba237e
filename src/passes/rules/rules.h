#pragma once

#include "passes/rewriter.h"

// The rewrite rules, by the file that has them. optimize.cpp gives their order.
namespace lamina {

// simplify.cpp
ValueId remove_no_op(Rewriter& rewriter, const Node& node);
ValueId merge_reshapes(Rewriter& rewriter, const Node& node);
ValueId merge_transposes(Rewriter& rewriter, const Node& node);
ValueId matmul_to_dense(Rewriter& rewriter, const Node& node);
// A PReLU with one slope, or a power with one exponent.
ValueId scalar_to_unary(Rewriter& rewriter, const Node& node);
// Zero padding joins that of a convolution or an average. It would change a maximum.
ValueId pad_into_window(Rewriter& rewriter, const Node& node);
ValueId global_pool_to_reduce(Rewriter& rewriter, const Node& node);
// [a, b, c] after [a, b] becomes [[a, b], c], so that both can lie in one buffer.
void nest_concats(Graph& graph);

// patterns.cpp: functions that exporters spell out in several ops
ValueId match_activation(Rewriter& rewriter, const Node& node);
// Two steps from TensorFlow's layer norm to the usual one: x s + (b - mean(x) s) becomes
// (x - mean(x)) s + b, and (x - mean(x)) (r g) becomes ((x - mean(x)) r) g.
ValueId centre_before_scaling(Rewriter& rewriter, const Node& node);
ValueId normalize_before_gain(Rewriter& rewriter, const Node& node);
ValueId match_layer_norm(Rewriter& rewriter, const Node& node);
// x - log(sum(exp(x))), which step by step would round small terms away.
ValueId match_log_softmax(Rewriter& rewriter, const Node& node);

// rectifiers.cpp: PReLU, leaky ReLU and ReLU6, from several ops
ValueId match_rectifier(Rewriter& rewriter, const Node& node);

// affine.cpp: arithmetic with one constant for each channel
ValueId binary_to_affine(Rewriter& rewriter, const Node& node);
ValueId merge_affines(Rewriter& rewriter, const Node& node);
ValueId affine_into_weights(Rewriter& rewriter, const Node& node);
ValueId affine_into_layer_norm(Rewriter& rewriter, const Node& node);

// epilogue.cpp
// Whether the node is a Conv or Dense that has nothing after its bias yet.
bool takes_residual(const Node* node);
ValueId fuse_residual(Rewriter& rewriter, const Node& node);
ValueId fuse_activation(Rewriter& rewriter, const Node& node);
// a b + c in one pass, as after squeeze-and-excite.
ValueId fuse_multiply_add(Rewriter& rewriter, const Node& node);
// Both move elementwise work up to a Conv or Dense that can take it on.
ValueId hoist_above_concat(Rewriter& rewriter, const Node& node);
ValueId hoist_above_view(Rewriter& rewriter, const Node& node);

// pointwise.cpp: 1x1 convolutions
// An average and a 1x1 convolution commute, and the average is cheaper on fewer channels.
ValueId convolve_before_pool(Rewriter& rewriter, const Node& node);
// Where only strided 1x1 convolutions read a convolution's output, it takes over their stride.
void skip_unread_pixels(Graph& graph);
// Those with one input and one window become a SplitConv, which reads that input once.
void merge_sibling_convs(Graph& graph);

// lower_quantized.cpp
// The Dequantize that writes the value from a uint8 activation, if one does.
const Node* dequantized_bytes(const Rewriter& rewriter, ValueId id);

}  // namespace lamina
