#pragma once

#include <functional>

#include "formats/onnx/layer.h"

namespace lamina::onnx {

// Lowers one kind of ONNX node to our ops, and gives the outputs that it supports, in order.
using Rule = std::function<Values(Layer&)>;
using Rules = std::map<std::string_view, Rule>;

Rules constant_rules();
Rules elementwise_rules();
Rules indexing_rules();
Rules linear_rules();
Rules movement_rules();
Rules reduction_rules();
Rules resize_rules();
Rules window_rules();

}  // namespace lamina::onnx
