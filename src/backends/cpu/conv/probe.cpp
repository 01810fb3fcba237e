#include "backends/cpu/conv/probe.h"

#include <chrono>
#include <map>
#include <mutex>

#include "backends/cpu/conv/narrow.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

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
             .scales = kZeros.data(),
             .products = out.data(),
             .range = {0, tiles.max_rows},
             .prefetch = {reinterpret_cast<const char*>(kZeros.data())},
             .lookahead = &nothing};
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) tiles.by_rows[tiles.max_rows](tile);
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  return took.count() / tiles.max_rows;
}

// AMD's cores from Zen 3 on. A busy sibling thread would hide their gain from the measurement, and
// a machine must choose the same under any load.
bool is_known_to_have_add_pipes() {
#ifdef __x86_64__
  constexpr unsigned kZen3 = 0x19;
  std::array<unsigned, 4> words{};
  __get_cpuid(1, words.data(), &words[1], &words[2], &words[3]);
  return __builtin_cpu_is("amd") && (words[0] >> 8 & 0xF) + (words[0] >> 20 & 0xFF) >= kZen3;
#else
  return false;
#endif
}

// The first of the products, unless one of the others is clearly faster.
Product measure(const std::vector<Product>& products) {
  // Cores with add pipes of their own gain 30 to 45%, and others at most 12%.
  constexpr double kClearGain = 1.18;
  constexpr int kRounds = 80;
  if (tile_set(products[1], kVectors).max_rows == 0) return products[0];
  std::vector<double> best(products.size(), 1e30);
  for (int round = 0; round < kRounds; ++round) {
    for (size_t index = 0; index < best.size(); ++index) {
      const TileSet& tiles = tile_set(products[index], kVectors);
      if (tiles.max_rows > 0) best[index] = std::min(best[index], time_tile(tiles));
    }
  }
  // The mixed forms give the same bits, so a near tie between them changes no result.
  const auto mixed = std::min_element(best.begin() + 1, best.end());
  const bool gains = is_known_to_have_add_pipes() || *mixed * kClearGain < best[0];
  return products[gains ? mixed - best.begin() : 0];
}

Product fastest_of(const std::vector<Product>& products) {
  static std::mutex measuring;
  static std::map<const TileSet*, Product> known;  // by instruction set and number format
  const std::lock_guard lock(measuring);
  const auto [entry, is_new] = known.try_emplace(&tile_set(products[0], kVectors));
  if (is_new) entry->second = measure(products);
  return entry->second;
}

}  // namespace

Product fastest_product() {
  return fastest_of({Product::plain, Product::mixed, Product::mixed_from_memory});
}

std::vector<Product> narrow_products(Precision precision) {
  if (precision == Precision::f32 || narrow_routines(Product::int8).rows == nullptr) return {};
  std::vector<Product> products;
  if (tile_set(Product::int16, 1).max_rows > 0) {
    products.push_back(Product::int16);
    const Product best = fastest_of({Product::int16, Product::int16_mixed});
    if (best != Product::int16) products.push_back(best);
  }
  // Intel's cores take as long for the bfloat16 vector instruction as for two in float32.
  const TileSet& bf16 = tile_set(Product::bf16, 1);
  if (bf16.max_rows > 0 && (bf16.whole_block != nullptr || fastest_product() != Product::plain)) {
    products.push_back(Product::bf16);
  }
  if (precision == Precision::int8) products.push_back(Product::int8);
  return products;
}

}  // namespace lamina::cpu
