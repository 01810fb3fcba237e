#pragma once

#include "backends/cpu/context.h"

namespace lamina::cpu {

// Quantize, Dequantize and QuantizedPool. Null unless their integers are uint8.
std::unique_ptr<HostKernel> make_quantized(const Task& task, Context& context);

}  // namespace lamina::cpu
