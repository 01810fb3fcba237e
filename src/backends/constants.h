#pragma once

#include "backends/backend.h"

// For kernels that read their constants as they are, without packing them.
namespace lamina {

inline size_t constant_bytes(const Task& task) {
  size_t bytes = 0;
  for (const std::optional<Operand>& input : task.inputs) {
    if (input && input->constant) bytes += input->constant->byte_size();
  }
  return bytes;
}

// Computes deferred constants now, so that no run depends on their files.
inline void hold_constants(const Task& task) {
  for (const std::optional<Operand>& input : task.inputs) {
    if (input && input->constant) input->constant->data();
  }
}

}  // namespace lamina
