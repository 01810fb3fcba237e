#pragma once

#include "formats/dataflow/layer.h"
#include "formats/network.h"

namespace lamina::dataflow {

// Throws one message that lists every op without a rule, and where it is used.
void check_supported(const Model& model, const Rules& rules);

// `model` has been through `cut` and `check_supported`. `shapes` covers each of its inputs.
ImportedGraph lower(const Model& model, const Rules& rules, const InputShapes& shapes);

}  // namespace lamina::dataflow
