#pragma once

#include "lamina/tensor.h"

// Stand-ins for missing weights, chosen so that activations neither overflow nor become denormal,
// either of which would distort a timing.
namespace lamina {

// Values that are uniform in centre ± radius.
struct Spread {
  float centre = 0;
  float radius = 0;
};

inline constexpr Spread kNearZero{0, 0.1F};
inline constexpr Spread kNearOne{1, 0.2F};

// Each element depends only on the seed and its index, so any range can be read alone.
Tensor seeded_tensor(const Shape& shape, Spread spread, uint64_t seed);

}  // namespace lamina
