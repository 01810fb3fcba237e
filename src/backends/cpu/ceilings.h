#pragma once

#include "backends/cpu/context.h"

namespace lamina::cpu {

// The multiply-add peak, and the read bandwidth of each cache level and of memory.
Ceilings measure_ceilings(ThreadPool& pool);

}  // namespace lamina::cpu
