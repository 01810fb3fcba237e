#include "backends/cpu/conv/packed_weights.h"

#include <algorithm>
#include <mutex>

#include "backends/cpu/ops/copy_matrix.h"

namespace lamina::cpu {

PackedWeights::PackedWeights(const ConvProblem& problem, const Epilogue& epilogue,
                             std::vector<Matrix> matrices, Product product)
    : epilogue_(epilogue),
      mixed_(product != Product::plain),
      matrices_(std::move(matrices)),
      depth_(matrices_.size() == 1 ? problem.filter_size() : problem.group_channels()) {
  const int64_t strips = std::ssize(epilogue.strips());
  for (int64_t matrix = 0; matrix < std::ssize(matrices_); ++matrix) {
    const Range depth = matrices_[matrix].depth;
    const int64_t step = slab_depth(depth.size(), lanes_);
    for (int64_t begin = depth.begin; begin < depth.end; begin += step) {
      const int64_t end = std::min(depth.end, begin + step);
      slabs_.push_back({matrix, {begin, end}, begin == depth.begin, end == depth.end, floats_});
      floats_ += (end - begin + kPanelHeaderRows) * strips * lanes_;
    }
  }
  // The mixed product is fastest on two strips, and the plain one on more. A lone strip is slow.
  const int64_t widest = tile_set(product, 3).max_rows > 0 ? 3 : 2;
  const int64_t group_strips = strips / problem.groups;
  group_panels_ = std::max(ceil_div(group_strips, widest), mixed_ ? group_strips / 2 : 0);
  for (int64_t group = 0; group < problem.groups; ++group) {
    const Range all{group * group_strips, (group + 1) * group_strips};
    for (int64_t index = 0; index < group_panels_; ++index) {
      panels_.push_back({all.piece(index, group_panels_), group});
    }
  }
}

int64_t PackedWeights::slab_depth(int64_t depth, int64_t lanes) {
  const int64_t most = lanes == kMaxLanes ? kMaxSlabDepth : kMaxSlabDepth / 2;
  // A multiple of both the mixed product's period and every vector width.
  return std::min(depth, round_up(ceil_div(depth, ceil_div(depth, most)), 3 * kMaxLanes));
}

double PackedWeights::mixed_share() const {
  const auto dense = std::count_if(panels_.begin(), panels_.end(), std::mem_fn(&Panel::dense));
  return mixed_ ? static_cast<double>(dense) / static_cast<double>(panels_.size()) : 0;
}

void PackedWeights::pack(const ConvProblem& problem, std::shared_ptr<float> storage,
                         ThreadPool& pool, const MakeRows& make_rows, const RowOfEntry& row_of) {
  data_ = std::move(storage);
  const int64_t size = problem.filter_size();
  const CopyMatrix copy = matrix_copier(DType::f32);
  std::vector<RowSize> sizes(mixed_ ? problem.groups * size : 0);
  std::mutex merging;
  pool.run_ranges(std::ssize(panels_), 0, [&](int64_t begin, int64_t end) {
    std::vector<float> strip_filters(lanes_ * size);
    std::vector<float> filters;
    std::vector<RowSize> own_sizes(sizes.size());
    for (int64_t index = begin; index < end; ++index) {
      const Panel& panel = panels_[index];
      const int64_t width = panel.strips.size() * lanes_;
      filters.resize(width * size);
      for (int64_t v = 0; v < panel.strips.size(); ++v) {
        const Epilogue::Strip& strip = epilogue_.strips()[panel.strips.begin + v];
        problem.read_filters(strip.filter, strip.count, strip_filters.data());
        std::fill(strip_filters.begin() + strip.count * size, strip_filters.end(), 0.0F);
        copy(strip_filters.data(), {1, size}, &filters[v * lanes_], {width, 1}, size, lanes_);
      }
      if (mixed_)
        balance_.add_row_sizes(filters.data(), width, size, &own_sizes[panel.group * size]);
      fill_panel(index, filters.data(), make_rows);
    }
    const std::lock_guard lock(merging);
    std::transform(sizes.begin(), sizes.end(), own_sizes.begin(), sizes.begin(), std::plus());
  });
  if (mixed_) find_gains(sizes, size, row_of);
  pool.run(std::ssize(panels_), [&](int64_t panel, int) { scale_panel(panel); });
}

void PackedWeights::fill_panel(int64_t panel, const float* filters, const MakeRows& make_rows) {
  // Rows are made in batches, so that each slab is written in runs.
  constexpr int64_t kBatch = 16;
  const CopyMatrix copy = matrix_copier(DType::f32);
  const int64_t width = panels_[panel].strips.size() * lanes_;
  const int64_t pitch = std::ssize(matrices_) * width;
  std::vector<float> rows(kBatch * pitch);
  for (int64_t first = 0; first < depth_; first += kBatch) {
    const int64_t last = std::min(depth_, first + kBatch);
    for (int64_t k = first; k < last; ++k) make_rows(filters, width, k, &rows[(k - first) * pitch]);
    for (const Slab& slab : slabs_) {
      const Range part{std::max(first, slab.depth.begin), std::min(last, slab.depth.end)};
      if (part.size() <= 0) continue;
      copy(&rows[(part.begin - first) * pitch + slab.matrix * width], {pitch, 1},
           data(slab, panel) + (kPanelHeaderRows + part.begin - slab.depth.begin) * width,
           {width, 1}, part.size(), width);
    }
  }
}

void PackedWeights::find_gains(const std::vector<RowSize>& sizes, int64_t filter_size,
                               const RowOfEntry& row_of) {
  const int64_t groups = std::ssize(sizes) / filter_size;
  std::vector<RowSize> rows(groups * depth_ + kMaxLanes);
  for (int64_t entry = 0; entry < filter_size; ++entry) {
    const int64_t row = row_of(entry);
    for (int64_t group = 0; group < groups; ++group) {
      rows[group * depth_ + row] = rows[group * depth_ + row] + sizes[group * filter_size + entry];
    }
  }
  for (const RowSize& row : rows) gains_.push_back(channel_gain(row, std::ssize(gains_)));
}

void PackedWeights::scale_panel(int64_t index) {
  Panel& panel = panels_[index];
  const int64_t width = panel.strips.size() * lanes_;
  for (const Slab& slab : slabs_) {
    float* header = data(slab, index);
    if (!mixed_) {
      std::fill_n(header + width, width, 1.0F);
      continue;
    }
    const bool dense = balance_.scale_panel(header, width, slab.depth.size(),
                                            gains(panel.group) + slab.depth.begin,
                                            kWeightSize * matrices_[slab.matrix].row_size);
    // Later matrices may have zeros by construction; the first is as dense as the filters.
    if (slab.matrix == 0 && !dense) panel.dense = false;
  }
}

}  // namespace lamina::cpu
