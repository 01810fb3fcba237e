#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu {

// Gives a driver's ways to run Winograd::product.
using Products = std::function<std::vector<Candidate>(const Convolution&)>;

// Adds the shared Winograd transforms around each of those, where they may pay. For float32.
void add_winograd(std::vector<Candidate>& candidates, const Convolution& convolution,
                  Device& device, const Products& products);

}  // namespace lamina::gpu
