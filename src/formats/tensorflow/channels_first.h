#pragma once

#include "graph/graph.h"

namespace lamina::tensorflow {

inline Transpose to_nchw() { return {{0, 3, 1, 2}}; }
inline Transpose to_nhwc() { return {{0, 2, 3, 1}}; }

// The rules put each convolution or pool between transposes to NCHW and back. This moves the second
// past the ops that work in any order of axes, until it cancels against the first of a later layer.
void cancel_transposes(Graph& graph);

}  // namespace lamina::tensorflow
