#include "backends/cpu/ops/tiling.h"

#include <cstdlib>
#include <limits>

#include "core/math.h"

namespace lamina::cpu {
namespace {

// Every tile but the last is a whole number of vectors wide, on any instruction set.
constexpr int64_t kTileUnit = 16;

Offsets scaled(Offsets strides, int64_t factor) {
  for (int64_t& stride : strides) stride *= factor;
  return strides;
}

void move(Offsets& at, const Axis& axis, int64_t cells) {
  for (size_t operand = 0; operand < at.size(); ++operand) {
    at[operand] += cells * axis.strides[operand];
  }
}

size_t choose_rows(const Matrices& matrices) {
  const Axes& axes = matrices.outer;
  for (size_t operand = 1; operand < Offsets().size(); ++operand) {
    for (size_t index = 0; index < axes.size() && matrices.is_scattered(operand); ++index) {
      if (axes[index].strides[operand] == 1) return index;
    }
  }
  // Tiny matrices would cost more to visit than to compute.
  if (axes.empty() || axes.front().size * matrices.columns.size >= 2 * kTileUnit) return 0;
  return std::max_element(axes.begin(), axes.end(),
                          [](const Axis& a, const Axis& b) { return a.size < b.size; }) -
         axes.begin();
}

int64_t whole_units(int64_t cells) { return cells < kTileUnit ? cells : cells - cells % kTileUnit; }

int64_t copying_columns(const Matrices& matrices) {
  int64_t least_rows = 1;
  for (size_t operand = 0; operand < Offsets().size(); ++operand) {
    if (matrices.is_scattered(operand)) least_rows = std::min(kTileUnit, matrices.rows.size);
  }
  return std::min(matrices.columns.size, whole_units(Tiling::kTileSize / least_rows));
}

}  // namespace

Axes merge_axes(const Shape& shape, const std::vector<Strides>& operands, size_t leader) {
  Axes axes;
  for (size_t index = shape.size(); index-- > 0;) {
    if (shape[index] == 1) continue;
    axes.push_back({shape[index]});
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      axes.back().strides.at(operand) = operands[operand][index];
    }
  }
  const auto spread = [&](const Axis& axis) {
    const int64_t stride = axis.strides[leader];
    return stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(stride);
  };
  std::sort(axes.begin(), axes.end(),
            [&](const Axis& a, const Axis& b) { return spread(a) < spread(b); });
  Axes merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && axis.strides == scaled(merged.back().strides, merged.back().size)) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

Axis take(Axes& axes, size_t index) {
  if (index >= axes.size()) return {};
  const Axis axis = axes[index];
  axes.erase(axes.begin() + static_cast<ptrdiff_t>(index));
  return axis;
}

int64_t volume(const Axes& axes) {
  int64_t cells = 1;
  for (const Axis& axis : axes) cells *= axis.size;
  return cells;
}

Offsets locate(const Axes& axes, int64_t index) {
  Offsets at{};
  for (auto axis = axes.begin(); index != 0; index /= axis->size, ++axis) {
    move(at, *axis, index % axis->size);
  }
  return at;
}

Matrices find_matrices(const Shape& shape, const std::vector<Strides>& operands) {
  Matrices matrices{merge_axes(shape, operands)};
  matrices.columns = take(matrices.outer);
  matrices.rows = take(matrices.outer, choose_rows(matrices));
  return matrices;
}

Tiling::Tiling(const Matrices& matrices, int64_t tile_rows, int64_t tile_columns)
    : matrices_(matrices),
      tile_rows_(std::min(tile_rows, matrices.rows.size)),
      tile_columns_(std::min(tile_columns, matrices.columns.size)),
      grid_(matrices.outer) {
  const auto in_tiles = [](const Axis& axis, int64_t cells) {
    return Axis{ceil_div(axis.size, cells), scaled(axis.strides, cells)};
  };
  grid_.insert(grid_.begin(),
               {in_tiles(matrices.columns, tile_columns_), in_tiles(matrices.rows, tile_rows_)});
}

Tiling::Tiling(const Matrices& matrices)
    : Tiling(matrices, whole_units(kTileSize / copying_columns(matrices)),
             copying_columns(matrices)) {}

Tiling::Position Tiling::position_of(int64_t index) const {
  Position position{};
  for (size_t axis = 0; index != 0; index /= grid_[axis++].size) {
    position[axis] = index % grid_[axis].size;
  }
  return position;
}

void Tiling::advance(Position& position, Offsets& at) const {
  for (size_t axis = 0; axis < grid_.size(); ++axis) {
    if (++position[axis] < grid_[axis].size) return move(at, grid_[axis], 1);
    position[axis] = 0;
    move(at, grid_[axis], 1 - grid_[axis].size);
  }
}

}  // namespace lamina::cpu
