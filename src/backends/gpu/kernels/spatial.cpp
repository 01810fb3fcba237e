#include <fmt/format.h>

#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/map.h"

namespace lamina::gpu {
namespace {

constexpr int kChannelAxis = 1;

// Adds an optional input, and gives the statement that adds it to the result.
std::string add_term(MapWriter& writer, std::string_view name, const Operand* term) {
  if (term == nullptr) return "";
  const bool per_channel = term->view.rank() == 1;
  writer.add_input(name, term->view, per_channel ? 0 : kChannelAxis);
  return fmt::format("{0}_read({0}, {0}_{1}, a); EACH(l) v[l] += a[l];\n", name,
                     per_channel ? "at(i1)" : "here");
}

void add_samples(MapWriter& writer, std::string_view name, const Resize& op, int axis,
                 int64_t size) {
  std::string cells;
  std::string fractions;
  for (int64_t index = 0; index < op.size[axis]; ++index) {
    const Resize::Sample sample = op.sample(axis, index, size);
    cells += fmt::format("{{{}, {}}},", sample.low, sample.high);
    fractions += fmt::format("{:.9e}f,", sample.fraction);
  }
  writer.add(fmt::format("TABLE int {0}[][2] = {{{1}}};\nTABLE float {0}_fraction[] = {{{2}}};\n",
                         name, cells, fractions));
}

}  // namespace

void add_picture(MapWriter& writer, const View& x) {
  writer.add_input("x", x);
  writer.sizes({{"C", x.shape[1]}, {"H", x.shape[2]}, {"W", x.shape[3]}});
}

void add_window(MapWriter& writer, const Window& window) {
  constexpr int64_t kMostUnrolled = 49;
  writer.define_window(window);
  writer.define("UNROLL", window.taps() <= kMostUnrolled ? "_Pragma(\"unroll\")" : "");
  writer.define("EACH_TAP(body)",
                "UNROLL for (int kh = 0; kh < KH; ++kh) UNROLL for (int kw = 0; kw < KW; ++kw) { "
                "const Index row = i2 * SH - PH + kh * DH; const Index column = i3 * SW - PW + kw "
                "* DW; const Index h = within(row, H); const Index w = within(column, W); "
                "const int inside = h == row && w == column; body }");
}

void add_lrn(MapWriter& writer, const Lrn& op) {
  writer.define({{"BEFORE", (op.size - 1) / 2}, {"AFTER", op.size / 2}});
  writer.define_float("ALPHA", op.alpha);
  writer.define_float("BETA", op.beta);
  writer.define_float("BIAS", op.bias);
  writer.define("SCALE(s)", op.beta == 0.75F ? "rsqrt(s) * rsqrt(sqrt(s))" : "pow(s, -BETA)");
}

Source generate(const Conv& op, const Task& task, bool aligned) {
  const View& weights = task.input(kWeights)->view;
  const int64_t depth = weights.shape[1];
  const int64_t filters = weights.shape[0] / op.groups;
  const bool depthwise = depth == 1 && filters == 1;
  MapWriter writer(task.outputs[0], kChannelAxis, aligned, depthwise ? kVectorBytes : filters);
  add_picture(writer, task.input(kData)->view);
  writer.add_input("weights", weights, 0);
  add_window(writer, op.window);
  writer.sizes({{"DEPTH", depth}, {"FILTERS", filters}});
  writer.define({{"DEPTHWISE", depthwise}});
  writer.define_activation("activate", op.activation);
  std::string terms = add_term(writer, "bias", task.input(kBias));
  terms += add_term(writer, "residual", task.input(kResidual));
  return writer.map(R"(
    float a[V], b[V];
    EACH(l) v[l] = 0;
    for (Index c = 0; c < DEPTH; ++c) EACH_TAP(
      const Index at = x_at(i0, i1 / FILTERS * DEPTH + c, h, w);
      if (DEPTHWISE) x_read(x, at, a); else { EACH(l) a[l] = x_get(x, at); }
      weights_read(weights, weights_at(i1, c, kh, kw), b);
      EACH(l) v[l] += (inside ? a[l] : 0.0f) * b[l];)
    )" + terms + "EACH(l) v[l] = activate(v[l]);");
}

Source generate(const MatMul&, const Task& task, bool aligned) {
  const View& y = task.outputs[0];
  const int last = y.rank() - 1;
  MapWriter writer(y, last, aligned, 4);
  writer.sizes({{"DEPTH", task.input(0)->view.shape.back()}});
  for (const int side : {0, 1}) {
    // The summed axis is walked by hand, and is a broadcast one as far as the output knows.
    View view = task.input(side)->view;
    const int summed = view.rank() - 1 - side;
    writer.sizes({{side == 0 ? "A_STEP" : "B_STEP", view.strides[summed]}});
    writer.expect_offsets(view);
    view.shape[summed] = 1;
    writer.add_input(side == 0 ? "a" : "b", stretched(view, y.shape));
  }
  return writer.map(R"(
    float row[V];
    EACH(l) v[l] = 0;
    for (Index k = 0; k < DEPTH; ++k) {
      b_read(b, b_here + k * B_STEP, row);
      EACH(l) v[l] += a_get(a, a_here + k * A_STEP) * row[l];
    })");
}

Source generate(const Pool& op, const Task& task, bool aligned) {
  MapWriter writer(task.outputs[0], kChannelAxis, aligned);
  add_picture(writer, task.input(0)->view);
  add_window(writer, op.window);
  writer.define({{"IS_MAX", op.kind == Pool::Kind::max}, {"COUNT_PADDING", op.count_padding}});
  writer.sizes({{"END_H", op.window.pad_end[0]}, {"END_W", op.window.pad_end[1]}});
  writer.define_activation("activate", op.activation);
  const std::string bias = add_term(writer, "bias", task.input(1));
  return writer.map(R"(
    float a[V];
    int real = 0, padded = 0;
    EACH(l) v[l] = IS_MAX ? -INFINITE : 0.0f;
    EACH_TAP(
      x_read(x, x_at(i0, i1, h, w), a);
      real += inside;
      padded += row < H + END_H && column < W + END_W;
      EACH(l) v[l] = !inside ? v[l] : IS_MAX ? maximum(v[l], a[l]) : v[l] + a[l];)
    const float share = IS_MAX ? 1.0f : 1.0f / (COUNT_PADDING ? padded : real);
    EACH(l) v[l] = real > 0 ? v[l] * share : IS_MAX ? as_float(0xff7fffffu) : 0.0f;
    )" + bias + "EACH(l) v[l] = activate(v[l]);");
}

Source generate(const Lrn& op, const Task& task, bool aligned) {
  MapWriter writer(task.outputs[0], kChannelAxis, aligned);
  add_picture(writer, task.input(0)->view);
  add_lrn(writer, op);
  return writer.map(R"(
    float sum[V];
    EACH(l) sum[l] = 0;
    for (int step = -BEFORE; step < V + AFTER; ++step) {
      const Index c = within(i1 + step, C);
      const float a = x_get(x, x_at(i0, c, i2, i3));
      EACH(l) if (c == i1 + step && step >= l - BEFORE && step <= l + AFTER) sum[l] += a * a;
    }
    x_read(x, x_here, v);
    EACH(l) v[l] *= SCALE(BIAS + ALPHA * sum[l]);)");
}

Source generate(const Resize& op, const Task& task, bool aligned) {
  const View& x = task.input(0)->view;
  MapWriter writer(task.outputs[0], kChannelAxis, aligned);
  add_picture(writer, x);
  add_samples(writer, "down", op, 0, x.shape[2]);
  add_samples(writer, "across", op, 1, x.shape[3]);
  writer.define({{"LINEAR", op.mode == Resize::Mode::linear}});
  // A cell with no weight is left out, so that an infinity there cannot make a NaN.
  writer.define("MIX(a, b, f)", "(!LINEAR || f == 0 ? a : a * (1 - f) + b * f)");
  return writer.map(R"(
    float rows[2][V], a[V], b[V];
    _Pragma("unroll") for (int side = 0; side < 2; ++side) {
      x_read(x, x_at(i0, i1, down[i2][side], across[i3][0]), a);
      x_read(x, x_at(i0, i1, down[i2][side], across[i3][1]), b);
      EACH(l) rows[side][l] = MIX(a[l], b[l], across_fraction[i3]);
    }
    EACH(l) v[l] = MIX(rows[0][l], rows[1][l], down_fraction[i2]);)");
}

Source generate_blocks(const View& from, const View& to, Pair block, Pair margin,
                       const std::vector<int>& order) {
  MapWriter writer(to, kChannelAxis, true);
  add_picture(writer, from);
  writer.sizes({{"BH", block[0]}, {"BW", block[1]}, {"PH", margin[0]}, {"PW", margin[1]}});
  return writer
      .map(R"(
    EACH(l) {
      const Index pixel = (i1 + l) / C;
      const Index h = i2 * BH + pixel / BW - PH, w = i3 * BW + pixel % BW - PW;
      const int inside = pixel < BH * BW && h >= 0 && h < H && w >= 0 && w < W;
      v[l] = inside ? x_get(x, x_at(i0, (i1 + l) % C, h, w)) : 0.0f;
    })",
           order)
      .named("blocks");
}

Source generate_unblocks(const View& from, const View& to, Pair block) {
  MapWriter writer(to, fastest_axis(to), false, 1);
  writer.add_input("x", from);
  writer.sizes({{"C", to.shape[1]}, {"BH", block[0]}, {"BW", block[1]}});
  return writer
      .map("v[0] = x_get(x, x_at(i0, (i2 % BH * BW + i3 % BW) * C + i1, i2 / BH, i3 / BW));")
      .named("unblocks");
}

}  // namespace lamina::gpu
