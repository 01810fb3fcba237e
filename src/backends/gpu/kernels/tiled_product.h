#pragma once

#include "backends/gpu/kernels/source.h"

// Matrix products through shared memory, with no matrix units, for any GPU.
namespace lamina::gpu {

struct ProductShape {
  int64_t count;  // of independent products
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

struct ProductTile {
  int rows;
  int columns;
  int64_t split = 1;  // groups that share the sum, and each give a part of it

  std::string name() const;
  int64_t groups(const ProductShape& shape) const;
};

// The few that are worth measuring on a device with so many compute units, the best guess first.
std::vector<ProductTile> promising_tiles(const ProductShape& shape, int64_t units);

// The writer has at most four lanes, and these, which may use `product` and `part`:
//   LOAD_ROW(m, k, v) and LOAD_COLUMN(n, k, v), with lanes along k if `deep`, or else along m or n
//   STORE(m, n, v), with lanes along n
Source generate_product(SourceWriter& writer, const ProductShape& shape, const ProductTile& tile,
                        bool deep);

// Adds the data as x, with READ_PATCH(pixel, k, v), for cell k of the window of an output pixel in
// the group `product`.
void add_patches(SourceWriter& writer, const View& x, const Window& window, int64_t groups,
                 const Shape& y);

// Adds that product, with the epilogue, in each promising tile.
void add_tiled_convolution(std::vector<Candidate>& candidates, const Convolution& convolution,
                           Device& device);

}  // namespace lamina::gpu
