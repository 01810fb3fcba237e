#pragma once

#include <filesystem>

#include "lamina/tensor.h"

namespace lamina {

// Reads NumPy's .npy format, versions 1 to 3, in either byte order and either axis order.
Tensor read_npy(const std::filesystem::path& path);

// The file is replaced whole or not at all.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

// NumPy has no bfloat16, so that becomes float32, which holds it exactly.
Tensor with_numpy_type(const Tensor& tensor);

}  // namespace lamina
