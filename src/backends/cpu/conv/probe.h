#pragma once

#include "backends/cpu/context.h"
#include "backends/cpu/conv/tiles.h"

namespace lamina::cpu {

// Times the tiles of each product, once for each instruction set, in about a millisecond.
// It gives a mixed product only where that wins clearly.
Product fastest_product();

// The narrow products that this precision allows, and that are worth using on this CPU.
std::vector<Product> narrow_products(Precision precision);

}  // namespace lamina::cpu
