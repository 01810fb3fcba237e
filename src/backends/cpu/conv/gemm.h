#pragma once

#include <cstring>
#include <functional>

#include "backends/cpu/conv/balance.h"
#include "backends/cpu/conv/tiles.h"
#include "core/math.h"

namespace lamina::cpu {

inline constexpr int64_t kMaxBlockRows = 512;

// What the mixed product needs to know of each row in a block.
struct RowFacts {
  std::array<float, kMaxBlockRows> terms;
  std::array<float, kMaxBlockRows> scales;
  std::array<bool, kMaxBlockRows> spiky;

  bool any_spiky(Range rows) const {
    return std::memchr(&spiky[rows.begin], 1, rows.size()) != nullptr;
  }
};

struct Region {
  const void* data = nullptr;
  int64_t bytes = 0;
};

// One block of rows times some panels of one matrix, over one chunk of the depth.
struct Block {
  const float* data;
  int64_t pitch;
  int64_t rows;
  const RowFacts* facts;  // null for the plain product
  bool any_spiky;
  int64_t matrix;
  int64_t chunk;
  Range panels;
  int64_t pixel;            // of the first row, in the targets
  bool to_scratch;          // skips the epilogue and the rows' scales
  const float* next_panel;  // the weights that this thread needs after these
  Region* upcoming;         // activations that it needs later; shrinks as they are fetched
  int64_t panels_left;      // before they are needed, with these
};

// A convolution's weights as matrices of [depth, filters], packed for the tiles, and the loop that
// multiplies by them. A direct convolution has one matrix; Winograd has one for each point.
class Gemm {
 public:
  struct Panel {
    Range strips;
    int64_t group;
    bool dense = true;  // fit for the mixed product
  };
  // Given the filters of a panel as [filter size, width], calls for rows with `row(matrix, k)`.
  using RowFinder = std::function<float*(int64_t matrix, int64_t k)>;
  using Arrange = std::function<void(const float* filters, int64_t width, const RowFinder& row)>;

  Gemm(const ConvProblem& problem, int64_t matrices, int64_t depth, Product product);

  // The depth is cut into chunks, so that a panel and a block of rows stay in the cache.
  static int64_t chunk_depth(int64_t depth);
  // A row pitch with which the rows of a tile fall into different cache sets.
  static int64_t padded_pitch(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

  // `gain_index` tells which row of the matrices an entry of a filter feeds, and `row_size` how
  // large a matrix's activations are after scaling, in units of a direct convolution's.
  void pack(const ConvProblem& problem, std::shared_ptr<float> storage, ThreadPool& pool,
            const Arrange& arrange, const std::function<int64_t(int64_t entry)>& gain_index,
            const std::function<float(int64_t matrix)>& row_size);

  size_t weight_bytes() const { return matrices_ * matrix_floats_ * sizeof(float); }
  bool is_mixed() const { return product_ != Product::plain; }
  double mixed_share() const;  // of the panels

  const Epilogue& epilogue() const { return epilogue_; }
  const BalanceRoutines& balance() const { return balance_; }
  const std::vector<Panel>& panels() const { return panels_; }
  Range strips_of(Range panels) const {
    return {panels_[panels.begin].strips.begin, panels_[panels.end - 1].strips.end};
  }
  // The panels from `first` on that are in its group and before `end`.
  Range group_run(int64_t first, int64_t end) const {
    return {first, std::min(end, (panels_[first].group + 1) * group_panels_)};
  }
  int64_t lanes() const { return lanes_; }
  int64_t chunks() const { return ceil_div(depth_, chunk_depth_); }
  Range chunk(int64_t index) const {
    return {index * chunk_depth_, std::min(depth_, (index + 1) * chunk_depth_)};
  }
  const float* gains(int64_t group) const { return &gains_[group * depth_]; }
  float* panel_data(int64_t matrix, int64_t chunk_index, int64_t panel) const {
    const int64_t strips = std::ssize(epilogue_.strips());
    const int64_t before = chunk_index * (chunk_depth_ + kPanelHeaderRows) * strips;
    const int64_t within =
        (chunk(chunk_index).size() + kPanelHeaderRows) * panels_[panel].strips.begin;
    return weights_.get() + matrix * matrix_floats_ + (before + within) * lanes_;
  }

  // `target(strip)` says where each strip of the product goes.
  template <class MakeTarget>
  void multiply(const Block& block, const MakeTarget& target) const {
    for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
      const Range strips = panels_[panel].strips;
      std::array<Target, kMaxTileVectors> targets;
      for (int64_t v = 0; v < strips.size(); ++v) targets[v] = target(strips.begin + v);
      multiply_panel(block, panel, targets.data());
    }
  }

 private:
  void read_panel(const ConvProblem& problem, const Panel& panel, std::vector<float>& rows,
                  std::vector<float>& columns) const;
  void scale_panel(int64_t panel, const std::function<float(int64_t matrix)>& row_size);
  void multiply_panel(const Block& block, int64_t panel, const Target* targets) const;

  Epilogue epilogue_;
  const BalanceRoutines& balance_ = balance_routines();
  int64_t lanes_ = vector_lanes();
  Product product_;
  int64_t matrices_;
  int64_t depth_;
  int64_t chunk_depth_;
  int64_t matrix_floats_;
  int64_t group_panels_;
  std::array<const TileSet*, kMaxTileVectors + 1> tiles_{};  // by vectors
  std::array<const TileSet*, kMaxTileVectors + 1> plain_tiles_{};
  std::vector<Panel> panels_;
  std::vector<float> gains_;
  std::shared_ptr<float> weights_;
};

}  // namespace lamina::cpu
