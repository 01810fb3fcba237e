#include "backends/cpu/conv/tiles.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/mixed-inl.h"
#include "backends/cpu/conv/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int max_rows(Product product, int vectors, bool picking) {
  constexpr bool kHasMixed = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
  if (product == Product::mixed && !kHasMixed) return 0;
  if (product == Product::mixed_from_memory && HWY_TARGET != HWY_AVX3) return 0;
  const bool plain = product == Product::plain;
  if (picking)
    return HWY_TARGET != HWY_AVX3 ? 0 : vectors == 3 ? kMaxPickingRows / 2 : kMaxPickingRows;
  if (kRegisters == 32) return std::array{10, 10, plain ? 8 : 6}[vectors - 1];
  return std::array{8, plain ? 6 : 4, 0}[vectors - 1];
}

template <Product Kind, int Vectors, bool Picks>
constexpr TileSet make_set() {
  return make_tile_set<FloatArithmetic<Kind>, max_rows(Kind, Vectors, Picks), Vectors, Picks>();
}

template <Product Kind>
constexpr std::array<TileSet, size_t{2} * kMaxTileVectors> make_sets() {
  return {make_set<Kind, 1, false>(), make_set<Kind, 2, false>(), make_set<Kind, 3, false>(),
          make_set<Kind, 1, true>(),  make_set<Kind, 2, true>(),  make_set<Kind, 3, true>()};
}

const TileSet* find_set(Product product, int64_t vectors, bool picking) {
  static constexpr std::array kSets{make_sets<Product::plain>(), make_sets<Product::mixed>(),
                                    make_sets<Product::mixed_from_memory>()};
  return &kSets[static_cast<size_t>(product)][vectors - 1 + (picking ? kMaxTileVectors : 0)];
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_set);

const TileSet& tile_set(Product product, int64_t vectors, bool picking) {
  if (is_narrow(product)) return narrow_tile_set(product, vectors);
  return *HWY_DYNAMIC_DISPATCH(find_set)(product, vectors, picking);
}

}  // namespace lamina::cpu
#endif
