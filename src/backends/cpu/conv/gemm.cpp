#include "backends/cpu/conv/gemm.h"

namespace lamina::cpu {
namespace {

// Taller tiles are a little slower, unless they spare a second, short tile, or the panel is too
// large to stay in the first-level cache.
constexpr int64_t kUsualRows = 8;
constexpr int64_t kLargePanelBytes = 40 << 10;

}  // namespace

TileSets::TileSets(Product product) {
  for (int64_t vectors = 1; vectors <= kMaxTileVectors; ++vectors) {
    usual[vectors] = &tile_set(product, vectors);
    plain[vectors] = &tile_set(Product::plain, vectors);
  }
}

Gemm::Gemm(const PackedWeights& weights, const TileSets& tiles, int64_t rows, Cached cached,
           Lookahead& lookahead)
    : weights_(weights), sets_(tiles), rows_(rows), cached_(cached) {
  if (!weights.is_mixed()) std::fill_n(facts_.scales.begin(), rows, 1.0F);
  tiles_.terms = facts_.terms.data();
  tiles_.scales = facts_.scales.data();
  tiles_.lookahead = &lookahead;
}

void Gemm::multiply(const Operands& operands, const Epilogue& epilogue, const Buffers& buffers,
                    int64_t pixel) {
  std::array<Target, kMaxTileVectors> targets;
  begin(operands);
  tiles_.targets = targets.data();
  tiles_.pixel = pixel;
  tiles_.cold_targets = !cached_.targets;
  for (int64_t index = operands.panels.begin; index < operands.panels.end; ++index) {
    const Range strips = weights_.panels()[index].strips;
    for (int64_t v = 0; v < strips.size(); ++v) {
      new (&targets[v]) Target(
          epilogue.target(buffers, strips.begin + v, operands.slab.first, operands.slab.last));
    }
    multiply_panel(operands, index);
  }
  tiles_.targets = nullptr;
}

void Gemm::multiply(const Operands& operands, float* products) {
  begin(operands);
  tiles_.adds = !operands.slab.first;
  for (int64_t index = operands.panels.begin; index < operands.panels.end; ++index) {
    tiles_.products = products + weights_.panels()[index].strips.begin * weights_.lanes();
    multiply_panel(operands, index);
  }
}

void Gemm::begin(const Operands& operands) {
  tiles_.rows = operands.rows;
  tiles_.pitch = operands.pitch;
  tiles_.depth = operands.slab.depth.size();
  any_spiky_ = weights_.is_mixed() && any_spiky({0, rows_});
}

const Gemm::Cut& Gemm::cut_for(int64_t vectors) {
  Cut& cut = cuts_[vectors];
  if (cut.depth == tiles_.depth) return cut;
  const int64_t bytes =
      (tiles_.depth + kPanelHeaderRows) * vectors * weights_.lanes() * int64_t{sizeof(float)};
  const int64_t most = sets_.usual[vectors]->max_rows;
  const bool tall = rows_ <= most || bytes > kLargePanelBytes;
  const int64_t count = ceil_div(rows_, tall ? most : std::min(most, kUsualRows));
  cut = {tiles_.depth, count, rows_ / count, rows_ % count};

  // Between them, the tiles fetch as many bytes as their own panel has.
  if (const int64_t periods = count * (tiles_.depth / kMixedPeriod);
      periods > 0 && !cached_.weights) {
    const int64_t share = ceil_div(bytes, periods);
    cut.prefetch.lines = std::max<int64_t>(ceil_div(share, kCacheLine), Prefetch::kLeastLines);
    cut.prefetch.step = ceil_div(share, cut.prefetch.lines);
  }
  return cut;
}

void Gemm::multiply_panel(const Operands& operands, int64_t index) {
  const PackedWeights::Panel& panel = weights_.panels()[index];
  const int64_t vectors = panel.strips.size();
  const Cut& cut = cut_for(vectors);
  const float* next =
      index + 1 < operands.panels.end ? weights_.data(operands.slab, index + 1) : operands.after;
  tiles_.panel = weights_.data(operands.slab, index);
  tiles_.prefetch = {reinterpret_cast<const char*>(next), cut.prefetch.step, cut.prefetch.lines};
  tiles_.range = {};
  for (int64_t done = 0; done < cut.count;) {
    const int64_t height = cut.height + (done < cut.taller ? 1 : 0);
    const int64_t stop = any_spiky_ ? done + 1 : done < cut.taller ? cut.taller : cut.count;
    tiles_.range = {tiles_.range.end, tiles_.range.end + (stop - done) * height};
    const bool plain = !panel.dense || (any_spiky_ && any_spiky(tiles_.range));
    (plain ? sets_.plain : sets_.usual)[vectors]->by_rows[height](tiles_);
    done = stop;
  }
}

}  // namespace lamina::cpu
