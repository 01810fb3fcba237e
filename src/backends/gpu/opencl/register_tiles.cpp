#include <fmt/format.h>

#include <utility>

#include "backends/gpu/kernels/epilogue.h"
#include "backends/gpu/kernels/map.h"
#include "backends/gpu/opencl/convolutions.h"
#include "core/math.h"

namespace lamina::gpu::opencl {
namespace {

// A work-item keeps TM pixels by TN filters in vectors. It streams one panel of packed weights, and
// reads its pixels where they lie; padding is read from the zeros after the last panel.
constexpr std::string_view kBody = R"(
  const Index item = (Index)GROUP * THREADS + THREAD;
  if (item >= ITEMS) return;
  const Index top = item / BLOCK % ROW_TILES * TM;
  const Index panel = item / BLOCK / ROW_TILES * BLOCK + item % BLOCK;
  const Index group = panel / PANELS, left = panel % PANELS * TN;
  Index corner[TM], row[TM], column[TM];
  LOOP(i, TM) {
    const Index pixel = min(top + i, (Index)M - 1);
    row[i] = pixel / OW % OH * SH - PH;
    column[i] = pixel % OW * SW - PW;
    corner[i] = ((pixel / OW / OH * H + row[i]) * W + column[i]) * PITCH + group * C;
  }
  union { Vector vectors[TM][VECTORS]; float e[TM][TN]; } tile;
  global const Vector* b = (global const Vector*)weights + panel * KH * KW * C * VECTORS;
  Vector sums[TM][VECTORS];
  LOOP(i, TM) LOOP(j, VECTORS) sums[i][j] = 0;
  for (Index down = 0; down < KH * DH; down += DH) for (Index across = 0; across < KW * DW; across += DW) {
    global x_t* a[TM];
    LOOP(i, TM) {
      const int inside = ((ulong)(row[i] + down) < H) & ((ulong)(column[i] + across) < W);
      a[i] = inside ? x + corner[i] + (down * W + across) * PITCH : (global x_t*)(weights + ZEROS_AT);
    }
    for (Index c = 0; c < C; c += DEEP) {
      float cells[TM][DEEP];
      LOOP(i, TM) READ_CELLS(a[i] + c, cells[i]);
      LOOP(k, DEEP) {
        LOOP(i, TM) LOOP(j, VECTORS) sums[i][j] += cells[i][k] * b[j];
        b += VECTORS;
      }
    }
  }
  LOOP(i, TM) LOOP(j, VECTORS) tile.vectors[i][j] = sums[i][j];
  EPILOGUE_LOOP(i, TM) EPILOGUE_LOOP(run, TN / V) {
    float v[V];
    EACH(l) v[l] = tile.e[i][run * V + l];
    if (top + i < M && left + run * V < N) FINISH(top + i, group * N + left + run * V, v);
  })";

struct Tile {
  int64_t rows;
  int64_t vectors;
  int64_t width;  // of a vector
  int64_t deep;   // channels that are read at once
  int threads;

  int64_t columns() const { return vectors * width; }
  std::string name() const { return fmt::format("registers {}x{}", rows, columns()); }
};

// The weights as [group][panel][tap and channel][filter], in float32, and then a pixel of zeros.
struct Panels {
  Panels(const Convolution& convolution, const Tile& tile)
      : weights(convolution.input(kWeights)),
        filters(weights.shape[0] / convolution.groups()),
        depth(weights.size() / weights.shape[0]),
        per_group(ceil_div(filters, tile.columns())),
        count(per_group * convolution.groups()),
        zeros_at(count * depth * tile.columns()),
        packed(dense_view({DType::f32, {zeros_at + round_up(depth, tile.columns())}})) {}

  View weights;
  int64_t filters;  // of a group
  int64_t depth;
  int64_t per_group;
  int64_t count;
  int64_t zeros_at;
  View packed;
};

Source generate_packing(const Panels& panels, const Tile& tile) {
  MapWriter writer(panels.packed, 0, true);
  writer.add_input("x", dense_view({panels.weights.dtype, {panels.weights.size()}}));
  writer.sizes({{"N", panels.filters}, {"K", panels.depth}, {"TN", tile.columns()}});
  writer.sizes({{"PANELS", panels.per_group}, {"ZEROS_AT", panels.zeros_at}});
  return writer
      .map(R"(
        const Index k = i0 / TN % K, panel = i0 / TN / K, n = panel % PANELS * TN + i0 % TN;
        EACH(l) v[l] = i0 < ZEROS_AT && n + l < N ? x_get(x, (panel / PANELS * N + n + l) * K + k) : 0.0f;)")
      .named("panels");
}

// Neighbouring work-items share pixels if their panels stay in the cache, and else a panel.
int64_t panels_side_by_side(const Panels& panels, const Tile& tile) {
  constexpr int64_t kCachedFloats = 1 << 16;
  int64_t block =
      std::clamp<int64_t>(kCachedFloats / (panels.depth * tile.columns()), 1, panels.count);
  while (panels.count % block != 0) --block;
  return block;
}

Source generate(const Convolution& convolution, const Panels& panels, const Tile& tile) {
  const View& x = convolution.input(kData);
  const Shape& y = convolution.task.outputs[0].shape;
  Window window = convolution.window();
  int64_t channels = panels.weights.shape[1];
  if (!window.is_padded() && window.dilations[1] == 1 && row_pitch(x, 1) == channels) {
    channels *= std::exchange(window.kernel[1], 1);  // a row of the window is one run in memory
  }
  SourceWriter writer(output_lanes(convolution, tile.width));
  writer.add_argument("x", dense_view({x.dtype, {reach(x).end}}), 0, false);
  writer.add_argument("weights", panels.packed, 0, true);
  add_epilogue(writer, convolution);
  writer.define_steps(window);
  writer.define({{"TM", tile.rows}, {"TN", tile.columns()}});
  writer.define({{"VECTORS", tile.vectors}, {"DEEP", tile.deep}});
  writer.define("Vector", fmt::format("float{}", tile.width));
  writer.define("READ_CELLS(p, v)", x.dtype == DType::f32 && tile.deep == 4
                                        ? "vstore4(*(global float4*)(p), 0, v)"
                                        : "LOOP(k, DEEP) v[k] = x_get(p, k)");
  // A GPU's registers cannot be indexed, and a processor's compiler is slow.
  writer.define("EPILOGUE_LOOP(i, count)",
                tile.threads > 1 ? "LOOP(i, count)"
                                 : "_Pragma(\"unroll 1\") for (int i = 0; i < count; ++i)");
  const int64_t row_tiles = ceil_div(convolution.pixels(), tile.rows);
  const int64_t items = row_tiles * panels.count;
  writer.sizes({{"KH", window.kernel[0]}, {"KW", window.kernel[1]}, {"C", channels}});
  writer.sizes({{"H", x.shape[2]}, {"W", x.shape[3]}, {"PITCH", row_pitch(x, 1)}});
  writer.sizes({{"OH", y[2]}, {"OW", y[3]}, {"M", convolution.pixels()}, {"N", panels.filters}});
  writer.sizes({{"ITEMS", items}, {"ROW_TILES", row_tiles}, {"PANELS", panels.per_group}});
  writer.sizes({{"BLOCK", panels_side_by_side(panels, tile)}, {"ZEROS_AT", panels.zeros_at}});
  return writer.finish(kBody, ceil_div(items, tile.threads), tile.threads).named("register_tiles");
}

// A processor's tiles fill its registers: 16 with AVX or SSE, and 32 with AVX-512 or NEON.
std::vector<Tile> tiles_for(const Chip& chip, int64_t filters, bool whole_vectors) {
  const int64_t deep = whole_vectors ? 4 : 1;
  if (!chip.is_processor()) return {{4, 2, 4, deep, 64}, {4, 1, 4, deep, 64}, {8, 2, 4, deep, 64}};
  const int64_t width = chip.vector_width();
#ifdef __x86_64__
  if (width < 16) return {{6, 2, width, 1, 1}};
#endif
  const bool wasteful = 7 * round_up(filters, 4 * width) > 8 * round_up(filters, 2 * width);
  return {wasteful ? Tile{8, 2, width, 1, 1} : Tile{6, 4, width, 1, 1}};
}

}  // namespace

void add_register_tiles(std::vector<Candidate>& candidates, const Convolution& convolution,
                        const Chip& chip, Device& device) {
  const Shape& weights = convolution.input(kWeights).shape;
  const bool whole_vectors = weights[1] % 4 == 0 && row_pitch(convolution.input(kData), 1) % 4 == 0;
  for (const Tile& tile : tiles_for(chip, weights[0] / convolution.groups(), whole_vectors)) {
    candidates.push_back({tile.name(), [=, &device] {
                            const Panels panels(convolution, tile);
                            return Routine{
                                .name = tile.name(),
                                .launch = device.compile(generate(convolution, panels, tile)),
                                .packing = {{device.compile(generate_packing(panels, tile)),
                                             panels.packed.byte_size()}}};
                          }});
  }
}

}  // namespace lamina::gpu::opencl
