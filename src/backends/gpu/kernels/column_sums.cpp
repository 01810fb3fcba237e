#include "backends/gpu/kernels/column_sums.h"

#include <fmt/format.h>

#include <numeric>

#include "core/math.h"

namespace lamina::gpu {
namespace {

constexpr int kThreads = 256;

// A group is ACROSS threads wide, and takes every PARTS-th band of rows.
constexpr std::string_view kBody = R"(
  SHARED float folded[2][V][THREADS + ACROSS];
  START;
  const int down = THREADS / ACROSS;
  const Index part = GROUP / STRIPS, left = GROUP % STRIPS * (ACROSS * V);
  float first[V], second[V];
  EACH(l) first[l] = second[l] = 0;
  Index c = left + THREAD % ACROSS * V;
  if (c < COLUMNS) {{
    {}
    _Pragma("unroll 4") for (Index row = part * down + THREAD / ACROSS; row < ROWS; row += PARTS * down) {{ {} }}
  }}
  EACH(l) {{ folded[0][l][THREAD] = first[l]; folded[1][l][THREAD] = second[l]; }}
  BARRIER;
  const int lane = THREAD / ACROSS, strip = THREAD % ACROSS;
  c = left + strip * V + lane;
  if (lane < V && c < COLUMNS) {{
    float one = 0, two = 0;
    for (int at = strip; at < THREADS; at += ACROSS) {{ one += folded[0][lane][at]; two += folded[1][lane][at]; }}
    {}
  }})";

struct Grid {
  int64_t rows;
  int64_t across;
  int64_t parts;
};

Source generate(const ColumnSums& sums, const Grid& grid, const ColumnSums::Body& body) {
  SourceWriter writer = sums.writer;
  const int64_t strips = ceil_div(sums.columns, grid.across * sums.lanes);
  writer.define({{"ACROSS", grid.across}});
  writer.sizes({{"ALL_ROWS", sums.rows}, {"ROWS", grid.rows}, {"COLUMNS", sums.columns}});
  writer.sizes({{"STRIPS", strips}, {"PARTS", grid.parts}});
  return writer
      .finish(fmt::format(kBody, body.prepare, body.add, body.finish), strips * grid.parts,
              kThreads)
      .named("column_sums");
}

// Narrow groups, so that there are many, unless that leaves threads without a row.
Grid in_one_part(int64_t rows) { return {rows, rows > 512 ? 2 : rows > 64 ? 4 : 16, 1}; }

}  // namespace

int64_t channel_lanes(const View& x) {
  return std::gcd(x.shape[1], kVectorBytes / static_cast<int64_t>(size_of(x.dtype)));
}

Routine ColumnSums::assemble(const Body& body, Device& device) {
  constexpr int64_t kMostRowsInOnePart = 1024;
  constexpr int64_t kGroupsPerUnit = 4;
  constexpr int64_t kLeastRowsPerThread = 4;
  if (rows <= kMostRowsInOnePart) {
    return {"column sums", device.compile(generate(*this, in_one_part(rows), body))};
  }
  const int64_t across = std::max<int64_t>(std::gcd(columns / lanes, 32), 4);
  const int64_t parts =
      std::clamp<int64_t>(kGroupsPerUnit * device.units() / ceil_div(columns, across * lanes), 1,
                          rows * across / kThreads / kLeastRowsPerThread);
  const View partial = dense_view({DType::f32, {parts, 2, columns}});
  writer.add_argument("parts", partial, 2, true);
  const Launch first = device.compile(
      generate(*this, {rows, across, parts},
               {body.prepare, body.add,
                "parts[parts_at(part, 0, c)] = one; parts[parts_at(part, 1, c)] = two;"}));
  const Launch second = device.compile(generate(*this, in_one_part(parts),
                                                {"", R"(
    float a[V], b[V];
    parts_read(parts, parts_at(row, 0, c), a);
    parts_read(parts, parts_at(row, 1, c), b);
    EACH(l) { first[l] += a[l]; second[l] += b[l]; })",
                                                 body.finish}));
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    first(queue, at);
    second(queue, at);
  };
  return {"column sums in parts", launch, partial.byte_size()};
}

}  // namespace lamina::gpu
