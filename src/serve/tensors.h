#pragma once

#include "lamina/tensor.h"
#include "serve/fields.h"

// Tensors as the Open Inference Protocol writes them.
namespace lamina::serve {

std::string_view datatype_of(DType dtype);

// Takes the shape, type and elements of one entry of "inputs". Binary elements come off the front
// of `binary`.
Tensor take_tensor(Fields& entry, const TensorInfo& expected, std::string_view& binary);

// Appends the elements as a flat list, with null for what is not finite.
void append_elements(const Tensor& tensor, std::string& json);

}  // namespace lamina::serve
