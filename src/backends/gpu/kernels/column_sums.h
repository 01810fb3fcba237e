#pragma once

#include "backends/gpu/kernels/source.h"

namespace lamina::gpu {

// Lanes for a kernel that walks the channels of this channels-last view.
int64_t channel_lanes(const View& x);

// Up to two sums down each column of a matrix. Many rows are shared between groups, whose parts a
// second kernel adds in a fixed order, so the result is the same in every run.
struct ColumnSums {
  // Statements, which may use the size ALL_ROWS.
  struct Body {
    std::string_view prepare;  // for the V columns from c on
    std::string_view add;      // their terms in `row` to first[V] and second[V]
    std::string_view finish;   // column c, whose sums are `one` and `two`
  };

  ColumnSums(int64_t row_count, int64_t column_count, int64_t lane_count)
      : rows(row_count), columns(column_count), lanes(lane_count), writer(lanes) {}
  explicit ColumnSums(const View& x)
      : ColumnSums(x.size() / x.shape[1], x.shape[1], channel_lanes(x)) {}

  // Once the writer has the task's inputs and outputs.
  Routine assemble(const Body& body, Device& device);

  int64_t rows;
  int64_t columns;
  int64_t lanes;
  SourceWriter writer;
};

}  // namespace lamina::gpu
