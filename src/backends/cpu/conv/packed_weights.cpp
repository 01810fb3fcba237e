#include "backends/cpu/conv/packed_weights.h"

#include <algorithm>
#include <mutex>

#include "backends/cpu/ops/copy_matrix.h"

namespace lamina::cpu {

PackedWeights::PackedWeights(const ConvProblem& problem, const Epilogue& epilogue,
                             std::vector<Matrix> matrices, Product product)
    : epilogue_(epilogue),
      product_(product),
      exact_(problem.quantized && product == Product::int8),
      matrices_(std::move(matrices)),
      depth_(matrices_.size() == 1 ? problem.filter_size() : problem.group_channels()) {
  const int64_t strips = std::ssize(epilogue.strips());
  for (int64_t matrix = 0; matrix < std::ssize(matrices_); ++matrix) {
    const Range depth = matrices_[matrix].depth;
    // Bytes cannot hold a partial sum.
    const int64_t step = exact_ ? depth.size() : slab_depth(depth.size(), lanes_, product);
    for (int64_t begin = depth.begin; begin < depth.end; begin += step) {
      const int64_t end = std::min(depth.end, begin + step);
      const int64_t words = round_up(ceil_div(end - begin, entries_in_word(product)),
                                     tile_set(product, 1).word_multiple);
      slabs_.push_back(
          {matrix, {begin, end}, begin == depth.begin, end == depth.end, floats_, words});
      floats_ += (words + kPanelHeaderRows) * strips * lanes_;
    }
  }
  // The mixed product is fastest on two strips, and the plain one on more. A lone strip is slow.
  const int64_t widest = tile_set(product, 3).max_rows > 0 ? 3 : 2;
  const int64_t group_strips = strips / problem.groups;
  group_panels_ =
      std::max(ceil_div(group_strips, widest), cpu::is_mixed(product) ? group_strips / 2 : 0);
  for (int64_t group = 0; group < problem.groups; ++group) {
    const Range all{group * group_strips, (group + 1) * group_strips};
    for (int64_t index = 0; index < group_panels_; ++index) {
      panels_.push_back({all.piece(index, group_panels_), group});
    }
  }
}

int64_t PackedWeights::slab_depth(int64_t depth, int64_t lanes, Product product) {
  const int64_t word = entries_in_word(product);
  const int64_t most = word * (lanes == kMaxLanes ? kMaxSlabDepth : kMaxSlabDepth / 2);
  // A multiple of both the mixed product's period and every vector width.
  return std::min(depth, round_up(ceil_div(depth, ceil_div(depth, most)), 3 * kMaxLanes * word));
}

double PackedWeights::mixed_share() const {
  const auto dense = std::count_if(panels_.begin(), panels_.end(), std::mem_fn(&Panel::dense));
  return cpu::is_mixed(product_) ? static_cast<double>(dense) / static_cast<double>(panels_.size())
                                 : 0;
}

void PackedWeights::pack(const ConvProblem& problem, std::shared_ptr<float> storage,
                         ThreadPool& pool, const MakeRows& make_rows, const RowOfEntry& row_of) {
  data_ = std::move(storage);
  const RowOfEntry* measure = has_gains() ? &row_of : nullptr;
  if (is_narrow(product_)) {
    // Rounding needs the gains, and they need all of the filters.
    if (has_gains()) read_panels(problem, pool, measure, false, [](int64_t, const float*) {});
    read_panels(problem, pool, nullptr, false, [&](int64_t panel, const float* filters) {
      narrow_panel(panel, filters, make_rows,
                   (exact_ ? problem.zero_point() : kByteZero) - tile_set(product_, 1).row_offset);
    });
    return;
  }
  const bool in_place = !make_rows && slabs_.size() == 1;
  read_panels(problem, pool, measure, in_place, [&](int64_t panel, const float* filters) {
    if (!in_place) {
      fill_panel(panel, filters, make_rows, [&](const Slab& slab) { return rows(slab, panel); });
    }
    if (!is_mixed()) scale_panel(panel);
  });
  if (is_mixed()) pool.run(std::ssize(panels_), [&](int64_t panel, int) { scale_panel(panel); });
}

void PackedWeights::read_panels(const ConvProblem& problem, ThreadPool& pool,
                                const RowOfEntry* row_of, bool in_place,
                                const std::function<void(int64_t, const float*)>& use) {
  const int64_t size = problem.filter_size();
  std::vector<RowSize> sizes(row_of != nullptr ? problem.groups * size : 0);
  std::mutex merging;
  pool.run_ranges(std::ssize(panels_), 0, [&](int64_t begin, int64_t end) {
    std::vector<float> buffer;
    std::vector<RowSize> own_sizes(sizes.size());
    for (int64_t index = begin; index < end; ++index) {
      const Panel& panel = panels_[index];
      const int64_t width = panel.strips.size() * lanes_;
      if (!in_place) buffer.resize(width * size);
      float* const filters = in_place ? rows(slabs_[0], index) : buffer.data();
      for (int64_t v = 0; v < panel.strips.size(); ++v) {
        const Epilogue::Strip& strip = epilogue_.strips()[panel.strips.begin + v];
        if (strip.count < lanes_) clear_filters(&filters[v * lanes_], width, size, lanes_);
        problem.read_filters(strip.filter, strip.count, &filters[v * lanes_], width);
      }
      if (row_of != nullptr) {
        balance_.add_row_sizes(filters, width, size, &own_sizes[panel.group * size]);
      }
      use(index, filters);
    }
    const std::lock_guard lock(merging);
    std::transform(sizes.begin(), sizes.end(), own_sizes.begin(), sizes.begin(), std::plus());
  });
  if (row_of != nullptr) find_gains(sizes, size, *row_of);
}

void PackedWeights::narrow_panel(int64_t index, const float* filters, const MakeRows& make_rows,
                                 int32_t zero_point) {
  const Panel& panel = panels_[index];
  const int64_t width = panel.strips.size() * lanes_;
  std::vector<float> floats(matrices_.size() * depth_ * width);
  const auto place = [&](const Slab& slab) {
    return &floats[(slab.matrix * depth_ + slab.depth.begin) * width];
  };
  fill_panel(index, filters, make_rows, place);
  const NarrowStrip narrow = narrow_routines(product_).strip;
  for (const Slab& slab : slabs_) {
    for (int64_t v = 0; v < panel.strips.size(); ++v) {
      narrow({place(slab) + v * lanes_, width, slab.depth.size(), slab.words,
              has_gains() ? gains(panel.group) + slab.depth.begin : nullptr,
              epilogue_.scales(epilogue_.strips()[panel.strips.begin + v].filter), zero_point},
             data(slab, index) + v * lanes_);
    }
  }
}

void PackedWeights::fill_panel(int64_t panel, const float* filters, const MakeRows& make_rows,
                               const std::function<float*(const Slab&)>& place) const {
  // Rows are made in batches, so that each slab is written in runs.
  constexpr int64_t kBatch = 16;
  const CopyMatrix copy = matrix_copier(DType::f32);
  const int64_t width = panels_[panel].strips.size() * lanes_;
  if (!make_rows) {
    for (const Slab& slab : slabs_) {
      std::copy_n(filters + slab.depth.begin * width, slab.depth.size() * width, place(slab));
    }
    return;
  }
  const int64_t pitch = std::ssize(matrices_) * width;
  std::vector<float> batch(kBatch * pitch);
  for (int64_t first = 0; first < depth_; first += kBatch) {
    const int64_t last = std::min(depth_, first + kBatch);
    for (int64_t k = first; k < last; ++k)
      make_rows(filters, width, k, &batch[(k - first) * pitch]);
    for (const Slab& slab : slabs_) {
      const Range part{std::max(first, slab.depth.begin), std::min(last, slab.depth.end)};
      if (part.size() <= 0) continue;
      copy(&batch[(part.begin - first) * pitch + slab.matrix * width], {pitch, 1},
           place(slab) + (part.begin - slab.depth.begin) * width, {width, 1}, part.size(), width);
    }
  }
}

void PackedWeights::find_gains(const std::vector<RowSize>& sizes, int64_t filter_size,
                               const RowOfEntry& row_of) {
  const int64_t groups = std::ssize(sizes) / filter_size;
  std::vector<RowSize> sums(groups * depth_ + kMaxLanes);
  for (int64_t entry = 0; entry < filter_size; ++entry) {
    const int64_t row = row_of(entry);
    for (int64_t group = 0; group < groups; ++group) {
      sums[group * depth_ + row] = sums[group * depth_ + row] + sizes[group * filter_size + entry];
    }
  }
  gains_.clear();
  for (RowSize row : sums) {
    // Bytes have so few steps that rows and columns must share the channels' differences.
    if (product_ == Product::int8) row.exponents /= 2;
    gains_.push_back(channel_gain(row, std::ssize(gains_)));
  }
}

void PackedWeights::scale_panel(int64_t index) {
  Panel& panel = panels_[index];
  const int64_t width = panel.strips.size() * lanes_;
  panel.dense = true;
  for (const Slab& slab : slabs_) {
    float* header = data(slab, index);
    if (!is_mixed()) {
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
