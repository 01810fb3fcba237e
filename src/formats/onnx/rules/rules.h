#pragma once

#include "formats/dataflow/layer.h"
#include "formats/onnx/model.h"

namespace lamina::onnx {

using dataflow::as_matrix;
using dataflow::axes_from;
using dataflow::check_count;
using dataflow::Layer;
using dataflow::resolve_axes;
using dataflow::Rule;
using dataflow::Rules;
using dataflow::Values;

// The rules of all the groups below.
const Rules& rules();

Rules constant_rules();
Rules detection_rules();
Rules elementwise_rules();
Rules indexing_rules();
Rules linear_rules();
Rules movement_rules();
Rules quantized_rules();
Rules reduction_rules();
Rules resize_rules();
Rules window_rules();

}  // namespace lamina::onnx
