#include "backends/cpu/conv/gemm.h"

namespace lamina::cpu {
namespace {

// Taller tiles are a little slower, unless they spare a second, short tile, or the panel is too
// large to stay in the first-level cache.
constexpr int64_t kUsualRows = 8;
constexpr int64_t kLargePanelBytes = 40 << 10;

constexpr auto kOnes = [] {
  std::array<float, kMaxBlockRows> ones{};
  ones.fill(1);
  return ones;
}();

}  // namespace

TileSets::TileSets(Product product) {
  for (int64_t vectors = 1; vectors <= kMaxTileVectors; ++vectors) {
    for (const int picking : {0, 1}) {
      sets_[vectors - 1][0][picking] = &tile_set(product, vectors, picking == 1);
      sets_[vectors - 1][1][picking] = &tile_set(Product::plain, vectors, picking == 1);
    }
  }
}

Gemm::Gemm(const PackedWeights& weights, const TileSets& tiles, int64_t rows, Cached cached,
           Lookahead& lookahead)
    : weights_(weights), sets_(tiles), rows_(rows), cached_(cached) {
  tiles_.terms = facts_.terms.data();
  tiles_.scales = weights.is_exact()                    ? nullptr
                  : weights.product() == Product::plain ? kOnes.data()
                                                        : facts_.scales.data();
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
  tiles_.depth = operands.slab.words;
  any_spiky_ = weights_.is_mixed() && any_spiky({0, rows_});
  band_periods_ = 0;
  for (const Band& band : operands.bands) {
    band_periods_ += band.depth / kMixedPeriod;
    skipped_ +=
        band.rows.size() * (tiles_.depth - band.depth) * weights_.strips_of(operands.panels).size();
  }
}

// Between them, a panel's tiles fetch as many bytes as it has.
Prefetch Gemm::spread(int64_t bytes, int64_t periods) const {
  if (periods == 0 || cached_.weights) return {};
  const int64_t share = ceil_div(bytes, periods);
  const int64_t lines = std::max<int64_t>(ceil_div(share, kCacheLine), Prefetch::kLeastLines);
  return {nullptr, ceil_div(share, lines), lines};
}

const Gemm::Cut& Gemm::cut_for(int64_t vectors, int64_t bytes) {
  Cut& cut = cuts_[vectors];
  if (cut.depth == tiles_.depth) return cut;
  const TileSet& set = sets_.find(vectors, false, false);
  const int64_t most = set.max_rows;
  const bool tall = rows_ <= most || bytes > kLargePanelBytes || set.whole_block != nullptr;
  const int64_t count = ceil_div(rows_, tall ? most : std::min(most, kUsualRows));
  cut = {tiles_.depth, count, rows_ / count, rows_ % count,
         spread(bytes, count * (tiles_.depth / std::max(kMixedPeriod, set.word_multiple)))};
  return cut;
}

const TileSet& Gemm::set_for(const PackedWeights::Panel& panel, bool picking) const {
  const bool plain = !panel.dense || (any_spiky_ && any_spiky(tiles_.range));
  return sets_.find(panel.strips.size(), plain, picking);
}

void Gemm::multiply_panel(const Operands& operands, int64_t index) {
  const PackedWeights::Panel& panel = weights_.panels()[index];
  const int64_t vectors = panel.strips.size();
  const int64_t bytes = (operands.slab.words + kPanelHeaderRows) * vectors * weights_.lanes() *
                        int64_t{sizeof(float)};
  const float* next =
      index + 1 < operands.panels.end ? weights_.data(operands.slab, index + 1) : operands.after;
  const Cut* cut = operands.bands.empty() ? &cut_for(vectors, bytes) : nullptr;
  const Prefetch prefetch = cut != nullptr ? cut->prefetch : spread(bytes, band_periods_);
  tiles_.panel = weights_.data(operands.slab, index);
  tiles_.prefetch = {reinterpret_cast<const char*>(next), prefetch.step, prefetch.lines};
  cut != nullptr ? multiply_whole(panel, *cut) : multiply_bands(panel, operands.bands);
}

void Gemm::multiply_whole(const PackedWeights::Panel& panel, const Cut& cut) {
  if (const auto whole_block = sets_.find(panel.strips.size(), false, false).whole_block) {
    tiles_.range = {0, rows_};
    return whole_block(tiles_);
  }
  tiles_.range = {};
  for (int64_t done = 0; done < cut.count;) {
    const int64_t height = cut.height + (done < cut.taller ? 1 : 0);
    const int64_t stop = any_spiky_ ? done + 1 : done < cut.taller ? cut.taller : cut.count;
    tiles_.range = {tiles_.range.end, tiles_.range.end + (stop - done) * height};
    set_for(panel, false).by_rows[height](tiles_);
    done = stop;
  }
}

void Gemm::multiply_bands(const PackedWeights::Panel& panel, std::span<const Band> bands) {
  for (const Band& band : bands) {
    tiles_.depth = band.depth;
    tiles_.picks = band.picks;
    tiles_.range.begin = band.rows.begin;
    tiles_.range.end = band.rows.end;
    const TileSet& set = set_for(panel, band.picks != nullptr);
    if (band.rows.size() <= set.max_rows) {
      set.by_rows[band.rows.size()](tiles_);
      continue;
    }
    for (const int half : {0, 1}) {
      tiles_.range = band.rows.piece(half, 2);
      set.by_rows[tiles_.range.size()](tiles_);
    }
  }
}

}  // namespace lamina::cpu
