#include "formats/seeded.h"

#include <cstring>

namespace lamina {
namespace {

// Uniform in [-1, 1), by the SplitMix64 generator.
float uniform(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + index * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return static_cast<float>(static_cast<int32_t>(bits >> 32U)) * 0x1p-31F;
}

}  // namespace

Tensor seeded_tensor(const Shape& shape, Spread spread, uint64_t seed) {
  return Tensor::deferred({DType::f32, shape}, [=](int64_t first, std::span<std::byte> out) {
    for (size_t index = 0; index < out.size() / sizeof(float); ++index) {
      const float value = spread.centre + spread.radius * uniform(seed, first + index);
      std::memcpy(out.data() + index * sizeof(float), &value, sizeof(float));
    }
  });
}

}  // namespace lamina
