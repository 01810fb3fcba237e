#include "backends/cpu/conv/probe.h"

#include <chrono>
#include <map>
#include <mutex>

namespace lamina::cpu {
namespace {

constexpr int64_t kVectors = 2;

// Nanoseconds for one row of a tile, with its data in the first-level cache.
double time_tile(const TileSet& tiles) {
  constexpr int64_t kDepth = 144;
  constexpr int64_t kWidth = kVectors * kMaxLanes;
  constexpr int kCalls = 8;
  alignas(64) static const std::array<float, (kDepth + kPanelHeaderRows) * kWidth> kZeros{};
  alignas(64) std::array<float, kMaxTileRows * kDepth> out;

  Lookahead nothing;
  Tiles tile{.rows = kZeros.data(),
             .pitch = kDepth,
             .depth = kDepth,
             .panel = kZeros.data(),
             .terms = kZeros.data(),
             .products = out.data(),
             .range = {0, tiles.max_rows},
             .prefetch = {reinterpret_cast<const char*>(kZeros.data())},
             .lookahead = &nothing};
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) tiles.by_rows[tiles.max_rows](tile);
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  return took.count() / tiles.max_rows;
}

Product measure() {
  // Cores with add pipes of their own gain 30 to 45%, and others at most 12%.
  constexpr double kClearGain = 1.18;
  constexpr int kRounds = 80;
  constexpr std::array kProducts{Product::plain, Product::mixed, Product::mixed_from_memory};
  if (tile_set(Product::mixed, kVectors).max_rows == 0) return Product::plain;
  std::array<double, kProducts.size()> best{1e30, 1e30, 1e30};
  for (int round = 0; round < kRounds; ++round) {
    for (size_t index = 0; index < best.size(); ++index) {
      const TileSet& tiles = tile_set(kProducts[index], kVectors);
      if (tiles.max_rows > 0) best[index] = std::min(best[index], time_tile(tiles));
    }
  }
  // The two mixed forms give the same bits, so a near tie between them changes no result.
  const size_t mixed = best[1] <= best[2] ? 1 : 2;
  return best[mixed] * kClearGain < best[0] ? kProducts[mixed] : Product::plain;
}

}  // namespace

Product fastest_product() {
  static std::mutex measuring;
  static std::map<const TileSet*, Product> known;  // by instruction set
  const std::lock_guard lock(measuring);
  const auto [entry, is_new] = known.try_emplace(&tile_set(Product::plain, kVectors));
  if (is_new) entry->second = measure();
  return entry->second;
}

}  // namespace lamina::cpu
