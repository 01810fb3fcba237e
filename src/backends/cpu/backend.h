#pragma once

#include "backends/backend.h"

namespace lamina::cpu {

// Uses the best instruction set that this CPU has, or the one that LAMINA_ISA names.
std::shared_ptr<Backend> open(const BackendOptions& options);

class ThreadPool;

// The threads of a CPU back end, for work between its runs. Null for any other back end.
ThreadPool* pool_of(Backend& backend);

// Those that this CPU can run, best first: "avx512", "avx2", "sse4", "neon", "baseline".
std::vector<std::string> instruction_sets();

// Applies, in the whole process, to the kernels that are prepared from now on.
void use_instruction_set(std::string_view name);

}  // namespace lamina::cpu
