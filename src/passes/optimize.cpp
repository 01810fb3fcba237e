#include "passes/optimize.h"

#include "passes/constants.h"
#include "passes/quantized.h"
#include "passes/rules/lowering.h"
#include "passes/rules/rules.h"

namespace lamina {
namespace {

// Lets go of the weights that rules have replaced, and of what folding passed through.
void drop_unused_constants(Graph& graph) {
  graph.parameters.clear();
  graph.derivations.clear();
  const std::vector<int> uses = count_uses(graph);
  for (size_t id = 0; id < uses.size(); ++id) {
    if (uses[id] == 0) graph.values[id].constant.reset();
  }
}

void fold_weights(Graph& graph, bool fuse) {
  // Before folding, while it can still be seen that a MatMul's weights are a transposed matrix.
  rewrite(graph, {matmul_to_dense}, fuse);
  fold_constants(graph);
}

}  // namespace

void tidy(Graph& graph, bool fuse) {
  const auto sweep = [&](std::initializer_list<Rule> rules) { rewrite(graph, rules, fuse); };
  sweep({remove_no_op, merge_reshapes, merge_transposes, matmul_to_dense, scalar_to_unary,
         pad_into_window, global_pool_to_reduce});

  // Patterns come before the rules that would merge their parts with other things.
  sweep({match_rectifier, scalar_to_unary, match_activation, centre_before_scaling,
         normalize_before_gain, match_layer_norm, match_log_softmax});
  sweep({binary_to_affine, merge_affines});
}

void simplify(Graph& graph) {
  fold_weights(graph, true);
  rewrite(graph, {batch_norm_to_affine}, true);
  tidy(graph, true);
  rewrite(
      graph,
      {affine_into_weights, affine_into_layer_norm, merge_transposes, merge_reshapes, remove_no_op},
      true);
  drop_unused_constants(graph);
}

void optimize(Graph& graph, bool fuse, bool integer_products) {
  const auto sweep = [&](std::initializer_list<Rule> rules) { rewrite(graph, rules, fuse); };
  const bool quantized = is_quantized(graph);

  fold_weights(graph, fuse);
  if (quantized) lower_quantized(graph, fuse, integer_products);
  sweep({lower_conv_transpose, batch_norm_to_affine, batch_norm_to_normalize});
  nest_concats(graph);
  tidy(graph, fuse);
  sweep({affine_into_weights, affine_into_layer_norm, fuse_residual, residual_into_normalize,
         fuse_activation, hoist_above_concat, hoist_above_view, fuse_multiply_add, merge_transposes,
         merge_reshapes, remove_no_op});
  if (quantized && integer_products) fuse_quantized(graph, fuse);
  if (fuse) {
    sweep({convolve_before_pool});
    skip_unread_pixels(graph);
    merge_sibling_convs(graph);
  }
  drop_unused_constants(graph);
}

}  // namespace lamina
