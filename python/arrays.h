#pragma once

#include <nanobind/nanobind.h>

#include "runtime/session.h"

namespace lamina::python {

// Takes a mapping of names to arrays. A contiguous, aligned array is used in place.
TensorMap to_tensors(nanobind::handle arrays);

// NumPy arrays that share the tensors' memory.
nanobind::dict to_arrays(const NamedTensors& tensors);

}  // namespace lamina::python
