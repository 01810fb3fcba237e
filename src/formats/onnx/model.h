#pragma once

#include <filesystem>

#include "formats/dataflow/model.h"

namespace lamina::onnx {

using dataflow::Attribute;
using dataflow::Attributes;
using dataflow::Body;
using dataflow::CallerAttribute;
using dataflow::Integers;
using dataflow::Model;
using dataflow::Names;
using dataflow::Node;
using dataflow::Seeded;

using Metadata = std::map<std::string, std::string>;

// Weights stay in the file, or in its external data, as deferred tensors.
Model read_model(const std::filesystem::path& path, Metadata& metadata);

}  // namespace lamina::onnx
