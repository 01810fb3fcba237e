#pragma once

#include "passes/rewriter.h"

// The rules that remove the ops which no back end has.
namespace lamina {

// conv_transpose.cpp: one Conv of stride 1 for each set of like phases of the output, interleaved.
ValueId lower_conv_transpose(Rewriter& rewriter, const Node& node);

// batch_norm.cpp
// To Affine where all operands are constant and it takes no statistics of the batch.
ValueId batch_norm_to_affine(Rewriter& rewriter, const Node& node);
// A scale and shift for each channel join a BatchNorm that has none.
ValueId affine_into_batch_norm(Rewriter& rewriter, const Node& node);
ValueId batch_norm_to_normalize(Rewriter& rewriter, const Node& node);
ValueId residual_into_normalize(Rewriter& rewriter, const Node& node);

}  // namespace lamina
