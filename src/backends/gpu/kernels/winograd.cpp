#include "backends/gpu/kernels/winograd.h"

#include "backends/cpu/conv/toom_cook.h"
#include "backends/gpu/kernels/source.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

namespace toom_cook = cpu::toom_cook;

constexpr int kThreads = 128;

// A thread takes one channel of one item: it LOADs a block, multiplies by DOWN on the left and by
// ACROSS on the right, and STOREs the result.
constexpr std::string_view kTransform = R"(
  START;
  const Index cell = (Index)GROUP * THREADS + THREAD;
  const Index item = cell / CHANNELS, c = cell % CHANNELS;
  if (item >= ITEMS) return;
  const Index n = item / (TILES_H * TILES_W);
  const Index top = item / TILES_W % TILES_H * TILE_H, left = item % TILES_W * TILE_W;
  const float down[OUT_H][IN_H] = DOWN, across[OUT_W][IN_W] = ACROSS;
  float rows[IN_H][OUT_W];
  LOOP(h, IN_H) {
    float row[IN_W];
    LOOP(w, IN_W) row[w] = LOAD;
    LOOP(j, OUT_W) {
      rows[h][j] = 0;
      LOOP(w, IN_W) if (across[j][w] != 0) rows[h][j] += across[j][w] * row[w];
    }
  }
  LOOP(h, OUT_H) LOOP(w, OUT_W) {
    float value = 0;
    LOOP(i, IN_H) if (down[h][i] != 0) value += down[h][i] * rows[i][w];
    STORE;
  })";

template <class Coefficient>
Source transform(SourceWriter& writer, const Winograd& plan, int64_t items, int64_t channels,
                 Pair in, Pair out, const Coefficient& coefficient) {
  for (const int axis : {0, 1}) {
    std::string matrix;
    for (int row = 0; row < out[axis]; ++row) {
      for (int column = 0; column < in[axis]; ++column) {
        const auto points = static_cast<int>(plan.points()[axis]);
        matrix += fmt::format("{:.9e}f,", coefficient(axis, points, row, column));
      }
    }
    writer.define(axis == 0 ? "DOWN" : "ACROSS", "{" + matrix + "}");
  }
  const Shape& y = plan.convolution.task.outputs[0].shape;
  writer.define({{"IN_H", in[0]}, {"IN_W", in[1]}, {"OUT_H", out[0]}, {"OUT_W", out[1]}});
  writer.define({{"TILE_H", plan.tile[0]}, {"TILE_W", plan.tile[1]}});
  writer.sizes(
      {{"TILES_H", ceil_div(y[2], plan.tile[0])}, {"TILES_W", ceil_div(y[3], plan.tile[1])}});
  writer.sizes({{"ITEMS", items}, {"CHANNELS", channels}});
  return writer.finish(kTransform, ceil_div(items * channels, kThreads), kThreads)
      .named("winograd");
}

// Adds transformed data or sums, whose element for the block's cell (h, w) is then AT_POINT.
void add_points(SourceWriter& writer, const Winograd& plan, int64_t channels) {
  const Pair points = plan.points();
  writer.add_argument("t", dense_view({DType::f32, {plan.tiles(), points[0], points[1], channels}}),
                      3, false);
  writer.define("AT_POINT", "t[t_at(item, h, w, c)]");
}

}  // namespace

std::optional<Winograd> Winograd::plan(const Convolution& convolution) {
  constexpr int64_t kLeastChannels = 16;  // below which the transforms cost more than they save
  constexpr int64_t kMostPoints = 64;     // that a thread holds in registers
  constexpr double kMostAmplification = 25;
  const Window window = convolution.window();
  if (convolution.groups() > 1 || convolution.parts().size() > 1 || window.strides != Pair{1, 1} ||
      window.dilations != Pair{1, 1} || convolution.input(kData).shape[1] < kLeastChannels) {
    return std::nullopt;
  }
  std::optional<Winograd> best;
  double best_gain = 2;
  for (int side = 2; side <= 6; ++side) {
    const Winograd plan{convolution,
                        {window.kernel[0] > 1 ? side : 1, window.kernel[1] > 1 ? side : 1}};
    const Pair points = plan.points();
    if (std::max(points[0], points[1]) > toom_cook::kMaxPoints ||
        points[0] * points[1] > kMostPoints)
      break;
    double amplification = 1;
    for (const int axis : {0, 1}) {
      const auto taps = static_cast<int>(window.kernel[axis]);
      if (taps > 1) amplification *= toom_cook::amplification(side, taps);
    }
    if (amplification > kMostAmplification || plan.gain() <= best_gain) continue;
    best_gain = plan.gain();
    best = plan;
  }
  return best;
}

Pair Winograd::points() const {
  const Pair kernel = convolution.window().kernel;
  return {tile[0] + kernel[0] - 1, tile[1] + kernel[1] - 1};
}

int64_t Winograd::tiles() const {
  const Shape& y = convolution.task.outputs[0].shape;
  return y[0] * ceil_div(y[2], tile[0]) * ceil_div(y[3], tile[1]);
}

double Winograd::gain() const {
  return static_cast<double>(convolution.pixels() * convolution.window().taps()) /
         static_cast<double>(tiles() * points()[0] * points()[1]);
}

Convolution Winograd::product() const {
  const int64_t groups = points()[0] * points()[1];
  const Shape& weights = convolution.input(kWeights).shape;
  const auto matrix = [](int64_t rows, int64_t columns) {
    return channels_last_view({DType::f32, {rows, columns, 1, 1}}, columns);
  };
  return {{Conv{.groups = groups},
           {Operand{matrix(tiles(), groups * weights[1])},
            Operand{matrix(groups * weights[0], weights[1])}},
           {matrix(tiles(), groups * weights[0])}},
          true};
}

Source Winograd::transform_weights() const {
  const View& weights = convolution.input(kWeights);
  const Pair kernel = convolution.window().kernel;
  SourceWriter writer(1);
  writer.add_argument("x", weights, 1, false);
  writer.add_argument(
      "t", dense_view({DType::f32, {points()[0], points()[1], weights.shape[0], weights.shape[1]}}),
      3, false);
  writer.define("LOAD", "x[x_at(item, c, h, w)]");
  writer.define("STORE", "t[t_at(h, w, item, c)] = value");
  return transform(writer, *this, weights.shape[0], weights.shape[1], kernel, points(),
                   [&](int axis, int count, int point, int tap) {
                     return toom_cook::filter_coefficient(count, static_cast<int>(kernel[axis]),
                                                          point, tap);
                   });
}

Source Winograd::transform_data() const {
  const View& x = convolution.input(kData);
  SourceWriter writer(1);
  writer.add_argument("x", x, 1, false);
  add_points(writer, *this, x.shape[1]);
  writer.define_window(convolution.window());
  writer.sizes({{"H", x.shape[2]}, {"W", x.shape[3]}});
  writer.define("PIXEL(h, w)", "(h >= 0 && h < H && w >= 0 && w < W ? x[x_at(n, c, h, w)] : 0.0f)");
  writer.define("LOAD", "PIXEL(top + h - PH, left + w - PW)");
  writer.define("STORE", "AT_POINT = value");
  return transform(writer, *this, tiles(), x.shape[1], points(), points(),
                   [](int, int count, int point, int cell) {
                     return toom_cook::product_without(count, point, point).at(cell);
                   });
}

Source Winograd::transform_sums() const {
  const View& y = convolution.task.outputs[0];
  SourceWriter writer(1);
  add_points(writer, *this, y.shape[1]);
  writer.add_argument("bias", convolution.input(kBias), 0, false);
  if (convolution.has_residual()) writer.add_argument("z", convolution.input(kResidual), 1, false);
  writer.add_argument("y", y, 1, false);
  writer.define_activation("activate", convolution.parts()[0].activation);
  writer.sizes({{"H", y.shape[2]}, {"W", y.shape[3]}});
  writer.define("RESIDUAL", convolution.has_residual() ? "z[z_at(n, c, top + h, left + w)]" : "0");
  writer.define("LOAD", "AT_POINT");
  writer.define("STORE",
                "if (top + h < H && left + w < W) "
                "y[y_at(n, c, top + h, left + w)] = activate(value + bias[c] + RESIDUAL)");
  return transform(writer, *this, tiles(), y.shape[1], points(), tile,
                   [&](int axis, int count, int cell, int point) -> double {
                     if (point == count - 1) return cell == tile[axis] - 1 ? 1 : 0;
                     return toom_cook::integer_power(toom_cook::point(count, point), cell);
                   });
}

}  // namespace lamina::gpu
