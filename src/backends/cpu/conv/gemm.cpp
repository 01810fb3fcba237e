#include "backends/cpu/conv/gemm.h"

#include <algorithm>
#include <mutex>

namespace lamina::cpu {
namespace {

constexpr int64_t kCacheLine = 64;

constexpr auto kOnes = [] {
  std::array<float, kMaxBlockRows> ones{};
  ones.fill(1);
  return ones;
}();

// Spreads the fetching of a region evenly over the periods of some tiles.
Prefetch spread(const void* data, int64_t bytes, int64_t periods, int64_t most_lines) {
  if (bytes <= 0 || periods == 0) return {};
  const auto share = static_cast<int32_t>(ceil_div(bytes, periods));
  const auto lines = static_cast<int32_t>(std::min(most_lines, ceil_div(share, kCacheLine)));
  return {static_cast<const char*>(data),
          std::min<int64_t>(kCacheLine, (share + lines - 1) / lines), lines};
}

}  // namespace

Gemm::Gemm(const ConvProblem& problem, int64_t matrices, int64_t depth, Product product)
    : epilogue_(problem, problem.groups),
      product_(product),
      matrices_(matrices),
      depth_(depth),
      chunk_depth_(chunk_depth(depth)) {
  int64_t widest = 0;
  for (int64_t vectors = 1; vectors <= kMaxTileVectors; ++vectors) {
    tiles_[vectors] = &tile_set(product, vectors);
    plain_tiles_[vectors] = &tile_set(Product::plain, vectors);
    if (tiles_[vectors]->max_rows > 0) widest = vectors;
  }
  const int64_t strips = std::ssize(epilogue_.strips());
  const int64_t group_strips = strips / problem.groups;
  matrix_floats_ = (depth + chunks() * kPanelHeaderRows) * strips * lanes_;
  // Panels of two strips, and one of three rather than a lone strip, which would be slow.
  group_panels_ = std::max(ceil_div(group_strips, widest), group_strips / 2);
  for (int64_t group = 0; group < problem.groups; ++group) {
    const Range all{group * group_strips, (group + 1) * group_strips};
    for (int64_t index = 0; index < group_panels_; ++index) {
      panels_.push_back({all.piece(index, group_panels_), group});
    }
  }
}

int64_t Gemm::chunk_depth(int64_t depth) {
  const int64_t most = vector_lanes() == kMaxLanes ? 768 : 384;
  // A multiple of both the mixed product's period and every vector width.
  return std::min(depth, round_up(ceil_div(depth, ceil_div(depth, most)), 3 * kMaxLanes));
}

double Gemm::mixed_share() const {
  const auto dense = std::count_if(panels_.begin(), panels_.end(), std::mem_fn(&Panel::dense));
  return is_mixed() ? static_cast<double>(dense) / static_cast<double>(panels_.size()) : 0;
}

void Gemm::read_panel(const ConvProblem& problem, const Panel& panel, std::vector<float>& rows,
                      std::vector<float>& columns) const {
  const int64_t size = problem.filter_size();
  const int64_t width = panel.strips.size() * lanes_;
  rows.resize(lanes_ * size);
  columns.resize(width * size);
  for (int64_t v = 0; v < panel.strips.size(); ++v) {
    const Epilogue::Strip& strip = epilogue_.strips()[panel.strips.begin + v];
    problem.read_filters(strip.filter, strip.count, rows.data());
    std::fill(rows.begin() + strip.count * size, rows.end(), 0.0F);
    for (int64_t first = 0; first < size; first += 16) {
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        for (int64_t k = first; k < std::min(size, first + 16); ++k) {
          columns[k * width + v * lanes_ + lane] = rows[lane * size + k];
        }
      }
    }
  }
}

void Gemm::pack(const ConvProblem& problem, std::shared_ptr<float> storage, ThreadPool& pool,
                const Arrange& arrange, const std::function<int64_t(int64_t)>& gain_index,
                const std::function<float(int64_t)>& row_size) {
  weights_ = std::move(storage);
  epilogue_.load_bias(problem);
  const int64_t size = problem.filter_size();
  std::vector<float> peaks(is_mixed() ? problem.groups * size : 0);
  std::mutex merging;
  pool.run_ranges(std::ssize(panels_), 0, [&](int64_t begin, int64_t end) {
    std::vector<float> rows;
    std::vector<float> columns;
    std::vector<float> own_peaks(peaks.size());
    for (int64_t index = begin; index < end; ++index) {
      const Panel& panel = panels_[index];
      const int64_t width = panel.strips.size() * lanes_;
      read_panel(problem, panel, rows, columns);
      if (is_mixed())
        balance_.row_peaks(columns.data(), width, size, &own_peaks[panel.group * size]);
      arrange(columns.data(), width, [&](int64_t matrix, int64_t k) {
        return panel_data(matrix, k / chunk_depth_, index) +
               (kPanelHeaderRows + k % chunk_depth_) * width;
      });
    }
    const std::lock_guard lock(merging);
    std::transform(peaks.begin(), peaks.end(), own_peaks.begin(), peaks.begin(),
                   [](float a, float b) { return std::max(a, b); });
  });

  if (is_mixed()) {
    gains_.resize(problem.groups * depth_ + kMaxLanes);
    for (int64_t index = 0; index < std::ssize(peaks); ++index) {
      float& gain = gains_[index / size * depth_ + gain_index(index % size)];
      gain = std::max(gain, peaks[index]);
    }
    for (int64_t k = 0; k < std::ssize(gains_); ++k) gains_[k] = channel_gain(gains_[k], k);
  }
  pool.run(std::ssize(panels_), [&](int64_t panel, int) { scale_panel(panel, row_size); });
}

void Gemm::scale_panel(int64_t index, const std::function<float(int64_t)>& row_size) {
  Panel& panel = panels_[index];
  const int64_t width = panel.strips.size() * lanes_;
  for (int64_t matrix = 0; matrix < matrices_; ++matrix) {
    for (int64_t piece = 0; piece < chunks(); ++piece) {
      float* data = panel_data(matrix, piece, index);
      if (!is_mixed()) {
        std::fill_n(data + width, width, 1.0F);
        continue;
      }
      const bool dense = balance_.scale_panel(data, width, chunk(piece).size(),
                                              gains(panel.group) + chunk(piece).begin,
                                              kWeightSize * row_size(matrix));
      // Later matrices may have zeros by construction; the first is as dense as the filters.
      if (matrix == 0 && !dense) panel.dense = false;
    }
  }
}

void Gemm::multiply_panel(const Block& block, int64_t index, const Target* targets) const {
  const Panel& panel = panels_[index];
  const int64_t vectors = panel.strips.size();
  const TileSet& plain = *plain_tiles_[vectors];
  const TileSet& usual = panel.dense ? *tiles_[vectors] : plain;
  const int64_t depth = chunk(block.chunk).size();
  const int64_t periods = depth / kMixedPeriod;
  const int64_t count = ceil_div(block.rows, usual.max_rows);
  Tiles tiles{.rows = block.data,
              .pitch = block.pitch,
              .depth = depth,
              .panel = panel_data(block.matrix, block.chunk, index),
              .terms = block.facts ? block.facts->terms.data() : nullptr,
              .scales = block.to_scratch ? nullptr
                        : block.facts    ? block.facts->scales.data()
                                         : kOnes.data(),
              .targets = targets,
              .pixel = block.pixel};

  // The first tiles fetch the next panel between them. If there are enough, the rest fetch rows.
  const int64_t bytes = (depth + kPanelHeaderRows) * vectors * lanes_ * int64_t{sizeof(float)};
  const bool last = index + 1 == block.panels.end;
  const int64_t for_weights = block.upcoming->bytes > 0 ? count - count / 2 : count;
  const int64_t most_lines = kMixedPeriod * vectors;
  Prefetch weights = spread(last ? block.next_panel : tiles.panel + bytes / sizeof(float), bytes,
                            periods * for_weights, most_lines);
  const int64_t panels_left = block.panels_left - (index - block.panels.begin);
  Prefetch rows = spread(block.upcoming->data, block.upcoming->bytes,
                         periods * (count - for_weights) * panels_left, most_lines);

  const int64_t taller = block.rows % count;
  for (int64_t done = 0; done < count;) {
    const int64_t height = block.rows / count + (done < taller ? 1 : 0);
    const int64_t stop = block.any_spiky ? done + 1
                                         : std::min(done < taller ? taller : count,
                                                    done < for_weights ? for_weights : count);
    tiles.range = {tiles.range.end, tiles.range.end + (stop - done) * height};
    Prefetch& stream = done < for_weights ? weights : rows;
    tiles.prefetch = stream;
    stream.next += (stop - done) * periods * stream.lines * stream.step;
    (block.any_spiky && block.facts->any_spiky(tiles.range) ? plain : usual).by_rows[height](tiles);
    done = stop;
  }
  if (rows.lines > 0) {
    block.upcoming->bytes -= rows.next - static_cast<const char*>(block.upcoming->data);
    block.upcoming->data = rows.next;
  }
}

}  // namespace lamina::cpu
