#pragma once

#include <array>

#include "core/view.h"

// Loop nests over several strided operands at once.
namespace lamina::cpu {

using Offsets = std::array<int64_t, 4>;  // in elements: the output's, then the inputs'

struct Axis {
  int64_t size = 1;
  Offsets strides{};
};

using Axes = std::vector<Axis>;  // innermost first

// The fewest loops that visit `shape`, in the order in which operand `leader` lies in memory.
Axes merge_axes(const Shape& shape, const std::vector<Strides>& operands, size_t leader = 0);

// Removes an axis and returns it. Where there is none, it gives an axis of one cell.
Axis take(Axes& axes, size_t index = 0);

int64_t volume(const Axes& axes);
Offsets locate(const Axes& axes, int64_t index);

// The distances from one row, and from one column, to the next.
struct Steps {
  int64_t row;
  int64_t column;
};

// The matrices that a loop nest holds: one of rows and columns at each position of `outer`.
struct Matrices {
  Axes outer;
  Axis rows;
  Axis columns;

  Steps steps(size_t operand) const { return {rows.strides[operand], columns.strides[operand]}; }

  // Whether the operand's cells are neither adjacent nor the same along a row.
  bool is_scattered(size_t operand) const {
    return columns.strides[operand] != 0 && columns.strides[operand] != 1;
  }
};

// Rows run along the output's innermost axis. If an input is contiguous along another axis, that
// one is the other side of the matrices, so that a tile can be transposed in registers.
Matrices find_matrices(const Shape& shape, const std::vector<Strides>& operands);

struct Tile {
  Offsets at;
  int64_t rows;
  int64_t columns;
};

// Cuts matrices into tiles, and numbers them so that threads can share them.
class Tiling {
 public:
  Tiling(const Matrices& matrices, int64_t tile_rows, int64_t tile_columns);

  // Tiles of at most this many elements, shaped for copying: operands and results stay in L1.
  static constexpr int64_t kTileSize = 2048;
  explicit Tiling(const Matrices& matrices);

  const Matrices& matrices() const { return matrices_; }
  int64_t count() const { return volume(grid_); }
  int64_t tile_size() const { return tile_rows_ * tile_columns_; }

  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    Position position = position_of(begin);
    Offsets at = locate(grid_, begin);
    for (int64_t index = begin; index < end; ++index, advance(position, at)) {
      body(Tile{at, std::min(tile_rows_, matrices_.rows.size - position[1] * tile_rows_),
                std::min(tile_columns_, matrices_.columns.size - position[0] * tile_columns_)});
    }
  }

 private:
  using Position = std::array<int64_t, 10>;  // a tensor has at most eight axes

  Position position_of(int64_t index) const;
  void advance(Position& position, Offsets& at) const;

  Matrices matrices_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  Axes grid_;  // across the tiles of a matrix, down them, then the outer axes
};

}  // namespace lamina::cpu
