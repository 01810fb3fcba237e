#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace lamina::train {

// What a stream of random numbers is for. With a seed and a position, it names the stream.
enum class Purpose : uint8_t { filler, order, augmentation, dropout, split };

// SplitMix64. Streams cost nothing to start, so each sample has its own, and a run has no random
// state to save. Unlike <random>'s distributions, these are the same with every standard library.
class Random {
 public:
  Random(uint64_t seed, Purpose purpose, uint64_t position) : state_(seed) {
    state_ = bits() + static_cast<uint64_t>(purpose);
    state_ = bits() + position;
    state_ = bits();
  }

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9E3779B97F4A7C15U;
    mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBU;
    return mixed ^ (mixed >> 31U);
  }

  int64_t below(int64_t limit) { return static_cast<int64_t>(bits() % limit); }
  double uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }  // in [0, 1)

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  template <class Items>
  void shuffle(Items& items) {
    for (auto count = static_cast<int64_t>(items.size()); count > 1; --count) {
      std::swap(items[count - 1], items[below(count)]);
    }
  }

 private:
  uint64_t state_;
};

}  // namespace lamina::train
