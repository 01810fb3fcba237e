// Batch norm in training, and its gradients.
#include <fmt/format.h>

#include "backends/gpu/kernels/column_sums.h"
#include "backends/gpu/kernels/map.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

// For the V channels from c on. STANDARD(x) is n, and NORMALIZED(x) the activation's input, which
// must round in the same way forward and backward.
constexpr std::string_view kChannels = R"(
  float scales[V], shifts[V], means[V], gains[V];
  scale_read(scale, c, scales);
  shift_read(shift, c, shifts);
  mean_read(mean, c, means);
  variance_read(variance, c, gains);
  EACH(l) gains[l] = 1.0f / sqrt(gains[l] + EPSILON);
)";

// Adds the inputs of a Normalize, whose residual, or dy, is z.
void add_inputs(SourceWriter& writer, const Normalize& op, const Task& task, bool aligned) {
  constexpr std::array kNames{"x",    "scale",    "shift",     "z",
                              "mean", "variance", "scale_sum", "shift_sum"};
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (task.input(index) == nullptr) continue;
    const View& view = task.input(index)->view;
    writer.add_argument(kNames.at(index), view.rank() == 1 ? view : as_matrix(view),
                        view.rank() == 1 ? 0 : 1, aligned);
  }
  writer.define("READ_Z(row, v)",
                task.input(kResidual) ? "z_read(z, z_at(row, c), v)" : "EACH(l) v[l] = -0.0f");
  writer.define_float("EPSILON", op.epsilon);
  writer.define_activation("activate", op.activation);
  writer.define_slope("slope", op.activation);
  writer.define("STANDARD(x)", "((x - means[l]) * gains[l])");
  writer.define("NORMALIZED(x)", "fma(STANDARD(x), scales[l], shifts[l])");
}

// A thread takes V channels of several rows, over which it spreads the cost of `prepare`.
// `formula` is of a from x and b from z.
Source map_rows(const Normalize& op, const Task& task, bool aligned, std::string_view prepare,
                std::string_view formula) {
  constexpr int kThreads = 128;
  constexpr int64_t kManyElements = 1 << 21;
  const View y = as_matrix(task.outputs[0]);
  const int64_t lanes = channel_lanes(y);
  const int64_t each = y.size() > kManyElements ? 4 : 1;
  const int64_t band = ceil_div(y.shape[0], each);
  SourceWriter writer(lanes);
  add_inputs(writer, op, task, aligned);
  writer.add_argument("y", y, 1, aligned);
  writer.define({{"ROWS_EACH", each}});
  writer.sizes({{"ROWS", y.shape[0]}, {"BAND", band}, {"VECTORS", y.shape[1] / lanes}});
  return writer.finish(fmt::format(R"(
    START;
    const Index cell = (Index)GROUP * THREADS + THREAD, top = cell / VECTORS, c = cell % VECTORS * V;
    if (top >= BAND) return;
    float xs[ROWS_EACH][V], zs[ROWS_EACH][V];
    LOOP(i, ROWS_EACH) {{
      const Index row = within(top + i * BAND, ROWS);
      x_read(x, x_at(row, c), xs[i]);
      READ_Z(row, zs[i]);
    }}
    {}{}
    LOOP(i, ROWS_EACH) {{
      EACH(l) {{ const float a = xs[i][l], b = zs[i][l]; xs[i][l] = {}; }}
      if (top + i * BAND < ROWS) y_write(y, y_at(top + i * BAND, c), xs[i]);
    }})",
                                   kChannels, prepare, formula),
                       ceil_div(band * y.shape[1] / lanes, kThreads), kThreads);
}

void add_outputs(SourceWriter& writer, const Task& task) {
  writer.add_argument("y0", task.outputs[0], 0, false);
  writer.add_argument("y1", task.outputs[1], 0, false);
}

}  // namespace

// Terms are counted from one of their own, so that a large mean does not cancel the variance.
Routine assemble(const Moments&, const Task& task, bool aligned, Device& device) {
  ColumnSums sums(task.input(0)->view);
  sums.writer.add_argument("x", as_matrix(task.input(0)->view), 1, aligned);
  add_outputs(sums.writer, task);
  return sums.assemble({"float origin[V]; x_read(x, x_at(ALL_ROWS / 3, c), origin);", R"(
      float a[V];
      x_read(x, x_at(row, c), a);
      EACH(l) { a[l] -= origin[l]; first[l] += a[l]; second[l] += a[l] * a[l]; })",
                        R"(
      one /= ALL_ROWS;
      y0_set(y0, c, x_get(x, x_at(ALL_ROWS / 3, c)) + one);
      y1_set(y1, c, maximum(two / ALL_ROWS - one * one, 0.0f));)"},
                       device);
}

Source generate(const Normalize& op, const Task& task, bool aligned) {
  return map_rows(op, task, aligned, "", "activate(NORMALIZED(a) + b)");
}

Routine assemble(const NormalizeSums& op, const Task& task, bool aligned, Device& device) {
  ColumnSums sums(task.input(0)->view);
  add_inputs(sums.writer, op.forward, task, aligned);
  add_outputs(sums.writer, task);
  return sums.assemble({kChannels, R"(
      float a[V], g[V];
      x_read(x, x_at(row, c), a);
      READ_Z(row, g);
      EACH(l) { g[l] = slope(NORMALIZED(a[l]), g[l]); first[l] += g[l] * STANDARD(a[l]); second[l] += g[l]; })",
                        "y0_set(y0, c, one); y1_set(y1, c, two);"},
                       device);
}

Source generate(const NormalizeGradient& op, const Task& task, bool aligned) {
  if (task.input(NormalizeGradient::kScaleGradient) == nullptr) {
    return map_rows(op.forward, task, aligned, "",
                    "slope(NORMALIZED(a), b) * (scales[l] * gains[l])");
  }
  return map_rows(
      op.forward, task, aligned, R"(
      float tilts[V], levels[V];
      scale_sum_read(scale_sum, c, tilts);
      shift_sum_read(shift_sum, c, levels);)",
      "(slope(NORMALIZED(a), b) - (STANDARD(a) * tilts[l] + levels[l]) * (1.0f / ROWS)) * "
      "(scales[l] * gains[l])");
}

}  // namespace lamina::gpu
