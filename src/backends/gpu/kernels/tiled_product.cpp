#include "backends/gpu/kernels/tiled_product.h"

#include <fmt/format.h>

#include <numeric>

#include "backends/gpu/kernels/epilogue.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

constexpr int64_t kSlice = 16;  // of the sum, that shared memory holds

// A thread holds TM by TN sums, in runs of four, so that it reads shared memory in vectors and
// without conflicts. The next slice travels to registers while this one is multiplied.
constexpr std::string_view kHelpers = R"(
typedef struct ALIGNED(16) { float e[4]; } Four;
#define ITEM(i) (THREAD + (i) * THREADS)
#define LINE(i, lines) (DEEP ? ITEM(i) / (BK / V) : ITEM(i) % (lines / V) * V)
#define CELL(i, lines) (DEEP ? ITEM(i) % (BK / V) * V : ITEM(i) / (lines / V))
#define LOADS(lines) (lines * BK / V / THREADS)
#define FETCH(held, lines, first, count, LOAD) LOOP(i, LOADS(lines)) { \
    const Index line = first + LINE(i, lines), k = slice + CELL(i, lines); \
    EACH(l) held[i][l] = 0; \
    if (line < count && k < end) LOAD(line, k, held[i]); \
  }
#define SHARE(tile, held, lines) LOOP(i, LOADS(lines)) EACH(l) { \
    const int line = LINE(i, lines) + (DEEP ? 0 : l); \
    tile[CELL(i, lines) + (DEEP ? l : 0)][line / 4].e[line % 4] = held[i][l]; \
  }
)";

constexpr std::string_view kBody = R"(
  SHARED Four rows[BK][BM / 4 + 1], columns[BK][BN / 4 + 1];
  START;
  const Index left = GROUP % COLUMN_TILES * BN, top = (Index)(GROUP / COLUMN_TILES % ROW_TILES) * BM;
  const Index product = GROUP / COLUMN_TILES / ROW_TILES % PRODUCTS;
  const Index part = GROUP / COLUMN_TILES / ROW_TILES / PRODUCTS;
  const Index begin = part * SHARE_OF_K, end = begin + SHARE_OF_K < K ? begin + SHARE_OF_K : K;
  const int down = THREAD / (BN / TN), across = THREAD % (BN / TN);
  float sums[TM][TN], next_rows[LOADS(BM)][V], next_columns[LOADS(BN)][V];
  LOOP(i, TM) LOOP(j, TN) sums[i][j] = 0;
  for (Index slice = begin; slice < begin + SHARE_OF_K + BK; slice += BK) {
    FETCH(next_rows, BM, top, M, LOAD_ROW)
    FETCH(next_columns, BN, left, N, LOAD_COLUMN)
    if (slice > begin) LOOP(k, BK) {
      Four a[TM / 4], b[TN / 4];
      LOOP(i, TM / 4) a[i] = rows[k][down + i * (BM / TM)];
      LOOP(j, TN / 4) b[j] = columns[k][across + j * (BN / TN)];
      LOOP(i, TM) LOOP(j, TN) sums[i][j] += a[i / 4].e[i % 4] * b[j / 4].e[j % 4];
    }
    BARRIER;
    SHARE(rows, next_rows, BM)
    SHARE(columns, next_columns, BN)
    BARRIER;
  }
  LOOP(i, TM) LOOP(run, TN / V) {
    const int j = run * V;
    const Index m = top + (down + i / 4 * (BM / TM)) * 4 + i % 4;
    const Index n = left + (across + j / 4 * (BN / TN)) * 4 + j % 4;
    float v[V];
    EACH(l) v[l] = sums[i][j + l];
    if (m < M && n < N) STORE(m, n, v);
  })";

// Of a thread's sums, along a side of the tile.
int thread_side(int side) { return side > 64 ? 8 : 4; }

ProductShape shape_of(const Convolution& convolution) {
  const Shape& weights = convolution.input(kWeights).shape;
  return {convolution.groups(), convolution.pixels(), weights[0] / convolution.groups(),
          weights[1] * weights[2] * weights[3]};
}

Routine tiled_convolution(const Convolution& convolution, const ProductTile& tile, Device& device) {
  const ProductShape shape = shape_of(convolution);
  const View& weights = convolution.input(kWeights);
  SourceWriter writer(output_lanes(convolution, std::gcd(weights.shape[1], 4)));
  add_patches(writer, convolution.input(kData), convolution.window(), convolution.groups(),
              convolution.task.outputs[0].shape);
  writer.add_argument("weights", dense_view({weights.dtype, {weights.shape[0], shape.depth}}), 1,
                      true);
  writer.define("LOAD_ROW", "READ_PATCH");
  writer.define("LOAD_COLUMN(n, k, v)", "weights_read(weights, weights_at(product * N + n, k), v)");
  if (tile.split > 1) {
    writer.add_argument(
        "parts", dense_view({DType::f32, {tile.split, shape.rows, weights.shape[0]}}), 2, true);
    writer.define("STORE(m, n, v)", "parts_write(parts, parts_at(part, m, product * N + n), v)");
  } else {
    add_epilogue(writer, convolution);
    writer.define("STORE(m, n, v)", "FINISH(m, product * N + n, v)");
  }
  const Routine routine{tile.name(), device.compile(generate_product(writer, shape, tile, true))};
  return tile.split > 1 ? with_epilogue(routine, convolution, tile.split, device) : routine;
}

}  // namespace

std::string ProductTile::name() const {
  return fmt::format("tiled {}x{}{}", rows, columns,
                     split > 1 ? fmt::format(" split {}", split) : "");
}

int64_t ProductTile::groups(const ProductShape& shape) const {
  return shape.count * ceil_div(shape.rows, rows) * ceil_div(shape.columns, columns) * split;
}

std::vector<ProductTile> promising_tiles(const ProductShape& shape, int64_t units) {
  constexpr int64_t kGroupsPerUnit = 4;
  constexpr int64_t kLeastShare = 8 * kSlice;
  constexpr int64_t kMostShare = 1 << 14;  // beyond which a float32 sum loses digits
  constexpr size_t kTried = 3;
  std::vector<ProductTile> tiles{{128, 128}, {128, 64}, {64, 64}, {64, 32}, {32, 32}};
  for (ProductTile& tile : tiles) {
    const int64_t to_fill = kGroupsPerUnit * units / tile.groups(shape);
    tile.split =
        std::max(std::min(to_fill, shape.depth / kLeastShare), ceil_div(shape.depth, kMostShare));
  }
  // A group's products and loads for each step of the sum, and its stores, times the rounds of
  // groups.
  const auto cost = [&](const ProductTile& tile) {
    const int64_t area = int64_t{tile.rows} * tile.columns;
    const int64_t steps = ceil_div(shape.depth, tile.split);
    return ceil_div(tile.groups(shape), units) *
           (steps * (area + int64_t{16} * (tile.rows + tile.columns)) + 64 * area);
  };
  std::stable_sort(tiles.begin(), tiles.end(),
                   [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
  tiles.resize(kTried);
  return tiles;
}

Source generate_product(SourceWriter& writer, const ProductShape& shape, const ProductTile& tile,
                        bool deep) {
  const int down = thread_side(tile.rows);
  const int across = thread_side(tile.columns);
  writer.define({{"BM", tile.rows}, {"BN", tile.columns}, {"BK", kSlice}});
  writer.define({{"TM", down}, {"TN", across}, {"DEEP", deep}});
  writer.sizes({{"PRODUCTS", shape.count}, {"M", shape.rows}, {"N", shape.columns}});
  writer.sizes(
      {{"K", shape.depth}, {"SHARE_OF_K", round_up(ceil_div(shape.depth, tile.split), kSlice)}});
  writer.sizes({{"ROW_TILES", ceil_div(shape.rows, tile.rows)},
                {"COLUMN_TILES", ceil_div(shape.columns, tile.columns)}});
  writer.add(kHelpers);
  return writer.finish(kBody, tile.groups(shape), tile.rows / down * tile.columns / across)
      .named("tiled_product");
}

void add_patches(SourceWriter& writer, const View& x, const Window& window, int64_t groups,
                 const Shape& y) {
  writer.add_argument("x", x, 1, true);
  writer.define_steps(window);
  writer.sizes({{"KW", window.kernel[1]}, {"C", x.shape[1] / groups}});
  writer.sizes({{"H", x.shape[2]}, {"W", x.shape[3]}, {"OH", y[2]}, {"OW", y[3]}});
  writer.define({{"PADDED", window.is_padded()}});
  writer.define("READ_PATCH(pixel, k, v)",
                "{ const Index h = (pixel) / OW % OH * SH - PH + (k) / C / KW * DH; "
                "const Index w = (pixel) % OW * SW - PW + (k) / C % KW * DW; "
                "if (!PADDED || (h >= 0 && h < H && w >= 0 && w < W)) "
                "x_read(x, x_at((pixel) / OW / OH, product * C + (k) % C, h, w), v); }");
}

void add_tiled_convolution(std::vector<Candidate>& candidates, const Convolution& convolution,
                           Device& device) {
  for (const ProductTile& tile : promising_tiles(shape_of(convolution), device.units())) {
    candidates.push_back(
        {tile.name(), [=, &device] { return tiled_convolution(convolution, tile, device); }});
  }
}

}  // namespace lamina::gpu
