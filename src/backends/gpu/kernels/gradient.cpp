// Gradients gather: a thread adds up its own elements, so none needs an atomic.
#include <fmt/ranges.h>

#include <numeric>

#include "backends/gpu/kernels/column_sums.h"
#include "backends/gpu/kernels/map.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

constexpr int kChannelAxis = 1;

// For each window, the number of the tap that wins.
Source generate_winners(const Pool& pool, const View& x, const View& winners, bool aligned) {
  MapWriter writer(winners, kChannelAxis, aligned, channel_lanes(x));
  add_picture(writer, x);
  add_window(writer, pool.window);
  return writer
      .map(R"(
        float a[V], best[V];
        int found = 0;
        EACH(l) v[l] = best[l] = 0;
        EACH_TAP(
          x_read(x, x_at(i0, i1, h, w), a);
          EACH(l) if (inside && (!found || a[l] > best[l])) { best[l] = a[l]; v[l] = kh * KW + kw; }
          found |= inside;))")
      .named("pool_winners");
}

// Takes the winners of a maximum, and dy.
Source generate_unpooling(const Pool& pool, const View* winners, const View& dy, const View& dx,
                          bool aligned) {
  constexpr int64_t kMostUnrolled = 16;
  const Window& window = pool.window;
  const Pair windows{ceil_div(window.extent(0), window.strides[0]),
                     ceil_div(window.extent(1), window.strides[1])};
  MapWriter writer(dx, kChannelAxis, aligned);
  if (winners != nullptr) writer.add_input("winners", *winners);
  writer.add_input("dy", dy);
  writer.define_window(window);
  writer.define({{"WINDOWS_H", windows[0]}, {"WINDOWS_W", windows[1]}});
  writer.define("UNROLL", windows[0] * windows[1] <= kMostUnrolled ? "_Pragma(\"unroll\")" : "");
  writer.sizes({{"OH", dy.shape[2]}, {"OW", dy.shape[3]}});
  // The cells that count in the divisor of an average.
  const Pair first = pool.count_padding ? Pair{-window.pad_begin[0], -window.pad_begin[1]} : Pair{};
  const Pair extra = pool.count_padding ? window.pad_end : Pair{};
  writer.sizes({{"FIRST_H", first[0]}, {"END_H", dx.shape[2] + extra[0]}});
  writer.sizes({{"FIRST_W", first[1]}, {"END_W", dx.shape[3] + extra[1]}});
  writer.add(R"(FUNCTION Index taps_below(Index end, Index start, Index apart, Index taps) {
    return within((end - start + apart - 1) / apart, taps + 1);
  }
  )");
  writer.define("COUNTED(A, o)",
                "(taps_below(END_##A, o * S##A - P##A, D##A, K##A) - "
                "taps_below(FIRST_##A, o * S##A - P##A, D##A, K##A))");
  const std::string_view add = winners != nullptr ? R"(
      winners_read(winners, winners_at(i0, i1, oh, ow), b);
      EACH(l) if (covers && b[l] == down / DH * KW + across / DW) v[l] += a[l];)"
                                                  : R"(
      const float share = 1.0f / (COUNTED(H, oh) * COUNTED(W, ow));
      EACH(l) if (covers) v[l] += a[l] * share;)";
  return writer
      .map(fmt::format(R"(
        float a[V], b[V];
        EACH(l) v[l] = 0;
        UNROLL for (int j = 0; j < WINDOWS_H; ++j) UNROLL for (int k = 0; k < WINDOWS_W; ++k) {{
          const Index row = (i2 + PH) / SH - j, column = (i3 + PW) / SW - k;
          const Index oh = within(row, OH), ow = within(column, OW);
          const Index down = (i2 + PH) % SH + j * SH, across = (i3 + PW) % SW + k * SW;
          const int covers = oh == row && down % DH == 0 && down < KH * DH &&
                             ow == column && across % DW == 0 && across < KW * DW;
          dy_read(dy, dy_at(i0, i1, oh, ow), a);
          {}
        }})",
                       add))
      .named("PoolGradient");
}

}  // namespace

Routine assemble(const PoolGradient& op, const Task& task, bool aligned, Device& device) {
  const View& dy = task.input(1)->view;
  const View& dx = task.outputs[0];
  if (op.pool.kind == Pool::Kind::average) {
    const Launch spread = device.compile(generate_unpooling(op.pool, nullptr, dy, dx, aligned));
    return {"generated", [=](Queue& queue, std::span<const Address> at) {
              spread(queue, at.last(3));  // x may be given, or not
            }};
  }
  const DType number = op.pool.window.taps() <= UINT8_MAX ? DType::u8 : DType::i32;
  const View winners = channels_last_view({number, dy.shape}, dy.shape[1]);
  const Launch find =
      device.compile(generate_winners(op.pool, task.input(0)->view, winners, aligned));
  const Launch spread = device.compile(generate_unpooling(op.pool, &winners, dy, dx, aligned));
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    find(queue, std::array{at[0], at.back()});
    spread(queue, std::array{at.back(), at[1], at[2]});
  };
  return {"generated", launch, winners.byte_size()};
}

Source generate(const LrnGradient& op, const Task& task, bool aligned) {
  constexpr int64_t kMostUnrolled = 9;
  MapWriter writer(task.outputs[0], kChannelAxis, aligned);
  add_picture(writer, task.input(0)->view);
  writer.add_input("dy", task.input(1)->view);
  add_lrn(writer, op.lrn);
  writer.define("UNROLL", op.lrn.size <= kMostUnrolled ? "_Pragma(\"unroll\")" : "");
  writer.define("AT(t, c)",
                "(within(c, C) == c ? t##_get(t, t##_at(i0, within(c, C), i2, i3)) : 0.0f)");
  return writer.map(R"(
    float sum[V];
    EACH(l) sum[l] = 0;
    UNROLL for (int j = -AFTER; j < V + BEFORE; ++j) {
      float squares = 0;
      UNROLL for (int k = -BEFORE; k <= AFTER; ++k) squares += AT(x, i1 + j + k) * AT(x, i1 + j + k);
      const float energy = BIAS + ALPHA * squares, damped = AT(dy, i1 + j) * SCALE(energy);
      const float term = within(i1 + j, C) == i1 + j ? damped * AT(x, i1 + j) / energy : 0.0f;
      EACH(l) {
        if (j == l) v[l] = damped;
        if (j >= l - AFTER && j <= l + BEFORE) sum[l] += term;
      }
    }
    EACH(l) v[l] -= 2 * ALPHA * BETA * AT(x, i1 + l) * sum[l];)");
}

Source generate(const Dropout& op, const Task& task, bool aligned) {
  const View& y = task.outputs[0];
  const int lane_axis = fastest_axis(y);
  const View numbers = dense_view({DType::f32, y.shape});
  MapWriter writer(y, lane_axis, aligned);
  writer.add_input("x", task.input(0)->view);
  writer.add_input("seed", task.input(1)->view, 0);
  std::string index = "0";
  for (int axis = 0; axis < y.rank(); ++axis) {
    index += fmt::format(" + (uint)i{} * (uint){}", axis, writer.size(numbers.strides[axis]));
  }
  writer.define("INDEX", index);
  writer.sizes(
      {{"ELEMENTS", y.size()}, {"LANE_STEP", y.rank() > 0 ? numbers.strides[lane_axis] : 0}});
  writer.sizes({{"STREAM", op.stream}, {"THRESHOLD", op.threshold()}});
  writer.define_float("KEPT", 1 - op.ratio);
  writer.add(fmt::format(R"(FUNCTION uint scramble(uint bits) {{
    bits = (bits ^ bits >> 16) * {}u;
    bits = (bits ^ bits >> 15) * {}u;
    return bits ^ bits >> 16;
  }}
  )",
                         Dropout::kMultipliers[0], Dropout::kMultipliers[1]));
  return writer.map(R"(
    const uint key = scramble(scramble((uint)seed[0]) + (uint)STREAM);
    const uint first = (uint)seed[seed_at(1)] * (uint)ELEMENTS + INDEX;
    x_read(x, x_here, v);
    EACH(l) v[l] = scramble(scramble(first + l * (uint)LANE_STEP) ^ key) >> 8 >= THRESHOLD ? v[l] / KEPT : 0.0f;)");
}

// Output cell i adds the cells of dy that `sources` lists from starts[i] up to starts[i + 1].
Source generate(const ScatterAdd& op, const Task& task, bool aligned) {
  const View& y = task.outputs[0];
  const std::span<const int64_t> indices = task.input(1)->constant->values<int64_t>();
  const auto target = [&](int64_t cell) { return (indices[cell] + op.size) % op.size; };
  std::vector<int64_t> sources(indices.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::stable_sort(sources.begin(), sources.end(),
                   [&](int64_t a, int64_t b) { return target(a) < target(b); });
  std::vector<int64_t> starts(op.size + 1);
  for (const int64_t cell : sources) ++starts[target(cell) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  MapWriter writer(y, fastest_axis(y), aligned, fastest_axis(y) == op.axis ? 1 : kVectorBytes);
  writer.add_input("dy", task.input(0)->view);
  writer.add_input("indices", task.input(1)->view, 0);
  writer.add(fmt::format("TABLE int starts[] = {{{}}};\nTABLE int sources[] = {{{}}};\n",
                         fmt::join(starts, ","), fmt::join(sources, ",")));
  writer.define("CELL", fmt::format("i{}", op.axis));
  return writer.map(R"(
    const Index target = CELL;
    float a[V];
    EACH(l) v[l] = 0;
    for (int at = starts[target]; at < starts[target + 1]; ++at) {
      const Index CELL = sources[at];
      dy_read(dy, dy_here, a);
      EACH(l) v[l] += a[l];
    })");
}

}  // namespace lamina::gpu
