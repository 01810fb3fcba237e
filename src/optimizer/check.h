#pragma once

#include "optimizer/family.h"
#include "profile/precision.h"

namespace lamina::optimizer {

// Reads the bytes of an ONNX file back, through a file beside `destination` that does not stay.
std::unique_ptr<Network> reopen(std::string_view bytes, const std::filesystem::path& destination);

// Throws unless the copy gives the original's shapes and outputs at the family's sizes.
// Gives the largest error.
double check_copy(const Network& copy, const Network& original, const Family& family,
                  const std::shared_ptr<Backend>& backend);

// The largest error among the outputs. Where boxes are chosen, it is taken before that choice,
// since lists of different boxes cannot be compared.
double largest_error(const Subject& model, const Subject& truth, std::span<const Sample> samples);

}  // namespace lamina::optimizer
