// Products, windows and resampling.
#include <cmath>

#include "core/error.h"
#include "core/math.h"
#include "formats/onnx/writer/step.h"

namespace lamina::onnx::writer {
namespace {

Integers listed(const Pair& pair) { return {pair[0], pair[1]}; }
Integers pads(const Pair& begin, const Pair& end) { return {begin[0], begin[1], end[0], end[1]}; }

template <class Known>
Attributes geometry(const Step& step, const Window& window) {
  const bool is_steady = step.always<Known>([&](const Known& op, size_t) {
    return op.window.kernel == window.kernel && op.window.strides == window.strides;
  });
  if (!is_steady) fail("its window changes with the input's size");
  Attributes attributes{{"kernel_shape", listed(window.kernel)},
                        {"strides", listed(window.strides)}};
  if (window.dilations != Pair{1, 1}) attributes["dilations"] = listed(window.dilations);
  return attributes;
}

bool pads_to_same(const Window& window, int axis, int64_t size, bool upper) {
  const int64_t last_start = (ceil_div(size, window.strides[axis]) - 1) * window.strides[axis];
  const int64_t total = std::max<int64_t>(last_start + window.extent(axis) - size, 0);
  return window.pad_begin[axis] == (upper ? total / 2 : total - total / 2) &&
         window.pad_begin[axis] + window.pad_end[axis] == total;
}

// Adds the attribute that gives the op's padding at every input size, if there is one.
template <class Known>
bool add_padding(const Step& step, const Window& window, Attributes& attributes) {
  if (step.always<Known>([&](const Known& op, size_t) { return op.window == window; })) {
    attributes["pads"] = pads(window.pad_begin, window.pad_end);
    return true;
  }
  for (const bool upper : {true, false}) {
    const auto is_same = [&](const Known& op, size_t variant) {
      return pads_to_same(op.window, 0, step.input_shapes[0][2][variant], upper) &&
             pads_to_same(op.window, 1, step.input_shapes[0][3][variant], upper);
    };
    if (!step.always<Known>(is_same)) continue;
    attributes["auto_pad"] = std::string(upper ? "SAME_UPPER" : "SAME_LOWER");
    return true;
  }
  return false;
}

std::string finish(Step& step, std::string y, const Activation& activation) {
  if (!step.input(kResidual).empty()) y = step.draft.add("Add", {y, step.input(kResidual)});
  return activate(step.draft, activation, y);
}

Names linear_inputs(const Step& step) {
  return {step.input(kData), step.input(kWeights), step.input(kBias)};
}

// The pool's widest padding. Importers cut it short where ceil mode drops a last window.
Window widest_window(const Step& step, Window window) {
  for (const int axis : {0, 1}) {
    const Trace ends = step.trace<Pool>([&](const Pool& op) { return op.window.pad_end[axis]; });
    window.pad_end[axis] = *std::max_element(ends.begin(), ends.end());
  }
  return window;
}

// Whether ceil mode gives the pool's sizes, if no window may start in the last `dead` cells.
bool rounds_up(const Step& step, const Window& window, const Pair& dead) {
  return step.always<Pool>([&](const Pool& op, size_t variant) {
    const auto agrees = [&](int axis) {
      const int64_t padded =
          step.input_shapes[0][2 + axis][variant] + window.pad_begin[axis] + window.pad_end[axis];
      const int64_t stride = window.strides[axis];
      const int64_t last = (padded - window.extent(axis) + stride - 1) / stride;
      return step.shape[2 + axis][variant] == last + (last * stride < padded - dead[axis] ? 1 : 0);
    };
    return op.window.pad_begin == window.pad_begin && agrees(0) && agrees(1);
  });
}

std::string padded(Step& step, const Pair& begin, const Pair& end, float value) {
  Draft& draft = step.draft;
  if (begin == Pair{} && end == Pair{}) return step.input(0);
  const Integers cells{0, 0, begin[0], begin[1], 0, 0, end[0], end[1]};
  return draft.add("Pad", {step.input(0), draft.list(cells), draft.scalar(value)});
}

std::string pool(Step& step, const Pool& op) {
  const bool is_max = op.kind == Pool::Kind::max;
  const auto add = [&](const std::string& x, const Attributes& attributes) {
    return step.draft.add(is_max ? "MaxPool" : "AveragePool", {x}, attributes);
  };
  Attributes attributes = geometry<Pool>(step, op.window);
  const Window widest = widest_window(step, op.window);
  const auto [kernel, strides, dilations, begin, end] = widest;
  const bool counts = !is_max && op.count_padding;
  // Engines refuse padding that could fill a window.
  const bool is_narrow =
      std::max(begin[0], end[0]) < kernel[0] && std::max(begin[1], end[1]) < kernel[1];
  const bool is_flush =
      step.always<Pool>([](const Pool& at, size_t) { return at.overhang == Pair{}; });
  if (is_narrow && is_flush && add_padding<Pool>(step, op.window, attributes)) {
    if (counts) attributes["count_include_pad"] = int64_t{1};
    return add(step.input(0), attributes);
  }
  // They also disagree on the divisor in ceil mode, unless the padding that counts is spelled out.
  if ((counts || is_narrow) && rounds_up(step, widest, counts ? Pair{} : end) && !is_flush) {
    attributes["ceil_mode"] = int64_t{1};
    if (!counts) attributes["pads"] = pads(begin, end);
    return add(counts ? padded(step, begin, end, 0) : step.input(0), attributes);
  }
  const bool is_steady = step.always<Pool>(
      [&](const Pool& at, size_t) { return at.window == op.window && at.overhang == op.overhang; });
  if (!is_steady || !(is_max || (counts && is_flush))) fail("ONNX has no pool with its padding");
  const Pair reach{end[0] + op.overhang[0], end[1] + op.overhang[1]};
  return add(padded(step, begin, reach, is_max ? std::numeric_limits<float>::lowest() : 0),
             attributes);
}

// Output cell i reads position i * first + second.
using Positions = std::pair<double, double>;

struct Grid {
  const char* name;
  Positions (*positions)(double step, double before, double after);
};

constexpr std::array<Grid, 4> kGrids{{
    {"half_pixel", [](double step, double, double) { return Positions{step, (step - 1) / 2}; }},
    {"asymmetric", [](double step, double, double) { return Positions{step, 0}; }},
    {"pytorch_half_pixel",
     [](double step, double, double after) {
       return Positions{step, after > 1 ? (step - 1) / 2 : 0};
     }},
    {"align_corners",
     [](double, double before, double after) {
       return Positions{after > 1 ? (before - 1) / (after - 1) : 0, 0};
     }},
}};

// floor(x) is round_half_up(x - 1/2), in which form a grid of ONNX may match.
struct Sampling {
  Resize::Mode mode;
  double shift;
};

// Whether the grid gives the op's positions, with these factors or else with the output's sizes.
bool follows(const Step& step, const Grid& grid, double shift, const std::vector<float>& factors) {
  constexpr double kSlack = 1e-6;
  return step.always<Resize>([&](const Resize& op, size_t variant) {
    const auto agrees = [&](int axis) {
      const auto before = static_cast<double>(step.input_shapes[0][2 + axis][variant]);
      const auto after = static_cast<double>(op.size[axis]);
      const double factor = factors.empty() ? after / before : factors[2 + axis];
      const auto [scale, offset] = grid.positions(1 / factor, before, after);
      return (factors.empty() || std::floor(static_cast<float>(before * factor)) == after) &&
             std::abs(scale - op.scale[axis]) + std::abs(offset - op.offset[axis] - shift) < kSlack;
    };
    return agrees(0) && agrees(1);
  });
}

Attributes resize_attributes(const Grid& grid, Resize::Mode mode) {
  static constexpr std::array kRoundings{"", "floor", "ceil", "round_prefer_floor",
                                         "round_prefer_ceil"};
  Attributes attributes{{"coordinate_transformation_mode", std::string(grid.name)}};
  if (mode == Resize::Mode::linear) {
    attributes["mode"] = std::string("linear");
  } else {
    attributes["nearest_mode"] = std::string(kRoundings.at(static_cast<size_t>(mode)));
  }
  return attributes;
}

}  // namespace

std::string write(Step& step, const Conv& op) {
  Attributes attributes = geometry<Conv>(step, op.window);
  if (!add_padding<Conv>(step, op.window, attributes)) fail("its padding changes with the input");
  attributes["group"] = op.groups;
  return finish(step, step.draft.add("Conv", linear_inputs(step), attributes), op.activation);
}

std::string write(Step& step, const ConvTranspose& op) {
  const bool is_steady = step.always<ConvTranspose>([&](const ConvTranspose& at, size_t) {
    return at.window == op.window && at.output_padding == op.output_padding;
  });
  if (!is_steady) fail("its padding changes with the input");
  Attributes attributes = geometry<ConvTranspose>(step, op.window);
  attributes["pads"] = pads(op.window.pad_begin, op.window.pad_end);
  attributes["output_padding"] = listed(op.output_padding);
  attributes["group"] = op.groups;
  return finish(step, step.draft.add("ConvTranspose", linear_inputs(step), attributes), {});
}

std::string write(Step& step, const Dense& op) {
  Draft& draft = step.draft;
  if (step.type().rank() == 2) {
    return finish(step, draft.add("Gemm", linear_inputs(step), {{"transB", int64_t{1}}}),
                  op.activation);
  }
  const std::string weights =
      draft.add("Transpose", {step.input(kWeights)}, {{"perm", Integers{1, 0}}});
  std::string y = draft.add("MatMul", {step.input(kData), weights});
  if (!step.input(kBias).empty()) y = draft.add("Add", {y, step.input(kBias)});
  return finish(step, y, op.activation);
}

std::string write(Step& step, const MatMul&) { return step.draft.add("MatMul", step.inputs); }

std::string write(Step& step, const Pool& op) {
  Draft& draft = step.draft;
  std::string y = pool(step, op);
  if (!step.input(1).empty()) {
    y = draft.add("Add", {y, draft.add("Reshape", {step.input(1), draft.list({-1, 1, 1})})});
  }
  return activate(draft, op.activation, y);
}

std::string write(Step& step, const Lrn& op) {
  return step.draft.add("LRN", step.inputs,
                        {{"size", op.size},
                         {"alpha", op.alpha * static_cast<float>(op.size)},
                         {"beta", op.beta},
                         {"bias", op.bias}});
}

std::string write(Step& step, const Resize& op) {
  Draft& draft = step.draft;
  const std::vector<float> factors{1, 1, static_cast<float>(1 / op.scale[0]),
                                   static_cast<float>(1 / op.scale[1])};
  std::vector<Sampling> samplings{{op.mode, 0}};
  if (op.mode == Resize::Mode::floor) samplings.push_back({Resize::Mode::round_half_up, -0.5});
  for (const auto& [mode, shift] : samplings) {
    for (const Grid& grid : kGrids) {
      const Attributes attributes = resize_attributes(grid, mode);
      if (follows(step, grid, shift, {})) {
        return draft.add("Resize", {step.input(0), "", "", draft.computed_list(step.shape)},
                         attributes);
      }
      if (follows(step, grid, shift, factors)) {
        return draft.add("Resize", {step.input(0), "", draft.constant(Tensor::of({4}, factors))},
                         attributes);
      }
    }
  }
  fail("ONNX's Resize has no grid with its positions");
}

}  // namespace lamina::onnx::writer
