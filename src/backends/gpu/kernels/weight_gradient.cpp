#include <numeric>

#include "backends/gpu/kernels/column_sums.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/tiled_product.h"

namespace lamina::gpu {
namespace {

// Dense weights as [filter, tap, channel].
View by_taps(const View& weights) {
  const int64_t taps = weights.shape[2] * weights.shape[3];
  return {{weights.dtype, {weights.shape[0], taps, weights.shape[1]}},
          {taps * weights.shape[1], 1, taps}};
}

void add_inputs(SourceWriter& writer, const Convolution& convolution, int64_t groups) {
  const View& dy = convolution.input(1);
  add_patches(writer, convolution.input(kData), convolution.window(), groups, dy.shape);
  writer.add_argument("dy", as_matrix(dy), 1, convolution.aligned);
}

// A column for each tap of each channel.
Routine depthwise(const Convolution& convolution, Device& device) {
  const View& x = convolution.input(kData);
  const View& dw = convolution.task.outputs[0];
  ColumnSums sums(convolution.pixels(), dw.size(), channel_lanes(x));
  add_inputs(sums.writer, convolution, 1);
  sums.writer.add_argument("dw", by_taps(dw), 0, false);
  return sums.assemble({"const int product = 0;", R"(
      float a[V], b[V];
      EACH(l) a[l] = 0;
      READ_PATCH(row, c, a)
      dy_read(dy, dy_at(row, c % C), b);
      EACH(l) first[l] += a[l] * b[l];)",
                        "dw_set(dw, dw_at(c % C, c / C, 0), one);"},
                       device);
}

// A group's filters by the cells of its window, summed over the pixels.
ProductShape shape_of(const Convolution& convolution) {
  const View& dw = convolution.task.outputs[0];
  return {convolution.groups(), dw.shape[0] / convolution.groups(), dw.size() / dw.shape[0],
          convolution.pixels()};
}

Routine tiled(const Convolution& convolution, const ProductTile& tile, Device& device) {
  const ProductShape shape = shape_of(convolution);
  const View& dw = convolution.task.outputs[0];
  View whole = by_taps(dw);
  whole.shape.insert(whole.shape.begin(), 1);
  whole.strides.insert(whole.strides.begin(), 0);
  View parts = dense_view({DType::f32, whole.shape});
  parts.shape[0] = tile.split;

  SourceWriter writer(std::gcd(std::gcd(shape.rows, dw.shape[1]), 4));
  add_inputs(writer, convolution, convolution.groups());
  writer.add_argument("dw", tile.split > 1 ? parts : whole, 3, convolution.aligned);
  writer.define("LOAD_ROW(m, k, v)", "dy_read(dy, dy_at(k, product * M + m), v)");
  writer.define("LOAD_COLUMN(n, k, v)", "READ_PATCH(k, n, v)");
  writer.define("STORE(m, n, v)", "dw_write(dw, dw_at(part, product * M + m, n / C, n % C), v)");
  Routine routine{tile.name(), device.compile(generate_product(writer, shape, tile, false))};
  if (tile.split == 1) return routine;
  const Task sum{Reduce{Reduce::Kind::sum, {0}}, {Operand{parts}}, {whole}};
  return through_scratch(routine, parts.byte_size(), device.compile(generate(sum, false)));
}

}  // namespace

std::vector<Candidate> shared_weight_gradients(const Convolution& convolution, Device& device) {
  const Shape& weights = convolution.task.outputs[0].shape;
  if (weights[0] == convolution.groups() && weights[1] == 1) {
    return {{"depthwise", [=, &device] { return depthwise(convolution, device); }}};
  }
  std::vector<Candidate> all;
  for (const ProductTile& tile : promising_tiles(shape_of(convolution), device.units())) {
    all.push_back({tile.name(), [=, &device] { return tiled(convolution, tile, device); }});
  }
  return all;
}

}  // namespace lamina::gpu
