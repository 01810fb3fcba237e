#pragma once

#include "backends/cpu/conv/tiles.h"

namespace lamina::cpu {

// Times the tiles of each product, once for each instruction set, in about a millisecond.
// It gives a mixed product only where that wins clearly.
Product fastest_product();

}  // namespace lamina::cpu
