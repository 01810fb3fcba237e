#pragma once

#include <functional>

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/narrow.h"
#include "backends/cpu/conv/tiles.h"
#include "core/math.h"

namespace lamina::cpu {

// A convolution's weights as matrices of [depth, filters], packed for the tiles. A direct
// convolution has one matrix, and Winograd's algorithm has one for each point.
//
// Each matrix is cut across its depth into slabs, so that a block of rows stays in the cache, and
// each slab into panels of a few strips. They lie in memory in the order in which they are used.
class PackedWeights {
 public:
  struct Matrix {
    Range depth;         // the rows that are not zero by construction
    float row_size = 1;  // of its scaled activations, relative to a direct convolution's
  };
  struct Slab {
    int64_t matrix;
    Range depth;
    bool first;  // of its matrix
    bool last;
    int64_t offset;
    int64_t words;  // that hold its depth
  };
  struct Panel {
    Range strips;
    int64_t group;
    bool dense = true;  // fit for the mixed product
  };

  // Given a panel's filters as [filter size, width], writes row k of each matrix to `rows`, which
  // is [matrices, width]. It is null if the filters are the one matrix.
  using MakeRows = std::function<void(const float* filters, int64_t width, int64_t k, float* rows)>;
  // The row of the matrices that an entry of a filter feeds.
  using RowOfEntry = std::function<int64_t(int64_t entry)>;

  PackedWeights(const ConvProblem& problem, const Epilogue& epilogue, std::vector<Matrix> matrices,
                Product product);

  static int64_t slab_depth(int64_t depth, int64_t lanes, Product product = Product::plain);

  void pack(const ConvProblem& problem, std::shared_ptr<float> storage, ThreadPool& pool,
            const MakeRows& make_rows, const RowOfEntry& row_of);

  size_t bytes() const { return floats_ * sizeof(float); }
  Product product() const { return product_; }
  bool is_mixed() const { return cpu::is_mixed(product_) && !is_narrow(product_); }  // in float32
  bool is_exact() const { return exact_; }  // the integers of a quantised convolution
  bool has_gains() const { return is_mixed() || (is_integer(product_) && !exact_); }
  double mixed_share() const;  // of the panels
  int64_t lanes() const { return lanes_; }

  const std::vector<Slab>& slabs() const { return slabs_; }
  const std::vector<Panel>& panels() const { return panels_; }
  Range strips_of(Range panels) const {
    return {panels_[panels.begin].strips.begin, panels_[panels.end - 1].strips.end};
  }
  // The panels from `first` on that are in its group and before `end`.
  Range group_run(int64_t first, int64_t end) const {
    return {first, std::min(end, (panels_[first].group + 1) * group_panels_)};
  }
  const float* gains(int64_t group) const { return &gains_[group * depth_]; }

  float* data(const Slab& slab, int64_t panel) const {
    return data_.get() + slab.offset +
           (slab.words + kPanelHeaderRows) * panels_[panel].strips.begin * lanes_;
  }
  const float* end() const { return data_.get() + floats_; }

 private:
  float* rows(const Slab& slab, int64_t panel) const {
    return data(slab, panel) + kPanelHeaderRows * panels_[panel].strips.size() * lanes_;
  }

  // Calls use(panel, filters) on any thread. Finds the gains too, if there is a `row_of`.
  void read_panels(const ConvProblem& problem, ThreadPool& pool, const RowOfEntry* row_of,
                   bool in_place, const std::function<void(int64_t, const float*)>& use);
  // Writes the panel's floats of each slab to place(slab).
  void fill_panel(int64_t panel, const float* filters, const MakeRows& make_rows,
                  const std::function<float*(const Slab&)>& place) const;
  void narrow_panel(int64_t index, const float* filters, const MakeRows& make_rows,
                    int32_t zero_point);
  void find_gains(const std::vector<RowSize>& sizes, int64_t filter_size, const RowOfEntry& row_of);
  void scale_panel(int64_t index);

  const Epilogue& epilogue_;
  const BalanceRoutines& balance_ = balance_routines();
  int64_t lanes_ = vector_lanes();
  Product product_;
  bool exact_;
  std::vector<Matrix> matrices_;
  int64_t depth_;
  int64_t floats_ = 0;
  int64_t group_panels_;
  std::vector<Slab> slabs_;
  std::vector<Panel> panels_;
  std::vector<float> gains_;
  std::shared_ptr<float> data_;
};

}  // namespace lamina::cpu
