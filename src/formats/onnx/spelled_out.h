#pragma once

#include "formats/onnx/rules/rules.h"

// ONNX has no DetectionOutput, so the writer spells it out in some eighty standard nodes. A note in
// the file's metadata lets Lamina take them for one op again. It holds a digest of those nodes, and
// counts for nothing once they have been edited.
namespace lamina::onnx {

using Constants = std::map<std::string, Tensor>;

// The last of `nodes` gives the result. `constants` has the initializers that they read.
void note_spelled_out(const DetectionOutput& op, const Names& inputs, std::span<const Node> nodes,
                      const Constants& constants, Metadata& metadata);

// Takes the notes out of the metadata, and puts a node for spelled_out_rules in place of each.
void join_spelled_out(Body& body, Metadata& metadata);

Rules spelled_out_rules();

}  // namespace lamina::onnx
