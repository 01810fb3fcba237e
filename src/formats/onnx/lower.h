#pragma once

#include "formats/network.h"
#include "formats/onnx/model.h"

namespace lamina::onnx {

// Throws one message that lists every op without a rule, and where it is used.
void check_supported(const Body& body);

// `model` has been through `cut` and `check_supported`. `shapes` covers each of its inputs.
ImportedGraph lower(const Model& model, const InputShapes& shapes);

}  // namespace lamina::onnx
