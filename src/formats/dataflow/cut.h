#pragma once

#include "formats/dataflow/model.h"

namespace lamina::dataflow {

// The nodes that lead from `inputs` to `outputs`. An empty list keeps the model's own. Those of the
// model's inputs that are still needed follow the new ones, whose types the caller fills in.
Model cut(const Model& model, const Names& inputs, const Names& outputs);

}  // namespace lamina::dataflow
