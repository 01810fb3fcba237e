// Output cell q stride + p of a ConvTranspose is in phase p. Each phase meets only some of the
// taps, and is an ordinary convolution with those in reverse order.
#include <map>
#include <numeric>

#include "core/math.h"
#include "passes/rules/lowering.h"

namespace lamina {
namespace {

// Neighbouring phases of one axis that read the same cells. One Conv computes them all.
struct Run {
  int64_t phase = 0;
  int64_t phases = 1;
  int64_t last_tap = 0;  // of its first phase; each later phase has the next
  int64_t taps = 0;
  int64_t first_cell = 0;  // of the input, for q = 0
};

// One axis of the op.
class PhasedAxis {
 public:
  PhasedAxis(const Window& window, int axis, int64_t input_size, int64_t output_size)
      : phases(std::min(window.strides[axis], output_size)),
        cells(ceil_div(output_size, phases)),
        tap_step(window.strides[axis] / std::gcd(window.strides[axis], window.dilations[axis])),
        dilation(window.dilations[axis] * tap_step / window.strides[axis]),
        input_size_(input_size) {
    for (const auto& [phase, run] : single_phases(window, axis)) {
      if (phase >= phases || reach(run).count <= 0) continue;
      if (!runs.empty() && continues(runs.back(), run)) {
        ++runs.back().phases;
      } else {
        runs.push_back(run);
      }
    }
  }

  int64_t end_cell(const Run& run) const {
    return run.first_cell + cells + (run.taps - 1) * dilation;
  }

  // The real cells that a run reads.
  Slice reach(const Run& run) const {
    const int64_t start = std::max<int64_t>(run.first_cell, 0);
    return {0, start, std::min(end_cell(run), input_size_) - start};
  }

  // How many phases with no tap lie before a run, and after it if it is the last.
  Pair gaps(size_t index) const {
    const auto end = [&](size_t run) { return runs[run].phase + runs[run].phases; };
    return {runs[index].phase - (index == 0 ? 0 : end(index - 1)),
            index + 1 == runs.size() ? phases - end(index) : 0};
  }

  bool has_gaps() const {
    int64_t covered = 0;
    for (const Run& run : runs) covered += run.phases;
    return covered < phases;
  }

  int64_t phases;
  int64_t cells;  // of each phase
  int64_t tap_step;
  int64_t dilation;
  std::vector<Run> runs;

 private:
  static std::map<int64_t, Run> single_phases(const Window& window, int axis) {
    const int64_t stride = window.strides[axis];
    std::map<int64_t, Run> runs;
    for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
      const int64_t cell = tap * window.dilations[axis] - window.pad_begin[axis];
      const int64_t phase = (cell % stride + stride) % stride;
      runs[phase] = {phase, 1, tap, runs[phase].taps + 1, (phase - cell) / stride};
    }
    return runs;
  }

  static bool continues(const Run& run, const Run& next) {
    return next.phase == run.phase + run.phases && next.last_tap == run.last_tap + run.phases &&
           next.taps == run.taps && next.first_cell == run.first_cell;
  }

  int64_t input_size_;
};

class Lowering {
 public:
  Lowering(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter),
        node_(node),
        op_(std::get<ConvTranspose>(node.op)),
        input_(rewriter.shape(node.inputs[kData])),
        output_(rewriter.shape(node.output())),
        axes_{PhasedAxis(op_.window, 0, input_[2], output_[2]),
              PhasedAxis(op_.window, 1, input_[3], output_[3])},
        has_gaps_(axes_[0].has_gaps() || axes_[1].has_gaps()) {}

  ValueId run() {
    const ValueId bias = node_.input(kBias);
    const ValueId residual = node_.input(kResidual);
    if (axes_[0].phases * axes_[1].phases == 1 && !has_gaps_) {
      return convolve({axes_[0].runs[0], axes_[1].runs[0]}, residual);
    }
    ValueId y = axes_[0].runs.empty() || axes_[1].runs.empty()
                    ? add(Broadcast{output_}, {constant(Tensor::zeros({DType::f32, {}}))})
                    : interleave();
    if (has_gaps_ && bias != kAbsent) y = add(Binary{}, {y, reshape(bias, {output_[1], 1, 1})});
    return residual == kAbsent ? y : add(Binary{}, {y, residual});
  }

 private:
  using Runs = std::array<Run, 2>;

  ValueId add(Op op, std::vector<ValueId> inputs) {
    return rewriter_.add(std::move(op), std::move(inputs), node_.layers);
  }
  ValueId constant(Tensor tensor) { return rewriter_.add_constant(std::move(tensor)); }
  ValueId reshape(ValueId value, Shape shape) {
    return rewriter_.shape(value) == shape ? value : add(Reshape{std::move(shape)}, {value});
  }
  ValueId slice(ValueId value, const Slice& cells) {
    const bool whole = cells.count == rewriter_.shape(value)[cells.axis];
    return whole && (cells.step == 1 || cells.count == 1) ? value : add(cells, {value});
  }

  // Leaves a run's taps on an axis of the weights, phase by phase.
  ValueId pick_taps(ValueId weights, int axis, const Run& run) {
    const int64_t step = axes_[axis].tap_step;
    if (run.phases == 1) return slice(weights, {2 + axis, run.last_tap, run.taps, -step});
    if (run.taps == 1) return slice(weights, {2 + axis, run.last_tap, run.phases});
    std::vector<int64_t> taps(run.phases * run.taps);
    for (int64_t index = 0; index < std::ssize(taps); ++index) {
      taps[index] = run.last_tap + index / run.taps - index % run.taps * step;
    }
    return add(Gather{2 + axis}, {weights, constant(Tensor::of({std::ssize(taps)}, taps))});
  }

  // The filters are in the order of group, phase down, phase across, and channel.
  ValueId filters(const Runs& runs) {
    const auto& [down, across] = runs;
    const int64_t sources = input_[1] / op_.groups;
    const ValueId picked = pick_taps(pick_taps(node_.inputs[kWeights], 0, down), 1, across);
    const ValueId split = reshape(picked, {op_.groups, sources, output_[1] / op_.groups,
                                           down.phases, down.taps, across.phases, across.taps});
    return reshape(add(Transpose{{0, 3, 5, 2, 1, 4, 6}}, {split}),
                   {output_[1] * down.phases * across.phases, sources, down.taps, across.taps});
  }

  ValueId biases(int64_t phases) {
    const ValueId bias = has_gaps_ ? kAbsent : node_.input(kBias);
    if (bias == kAbsent || phases == 1) return bias;
    const int64_t channels = output_[1] / op_.groups;
    return reshape(
        add(Broadcast{{op_.groups, phases, channels}}, {reshape(bias, {op_.groups, 1, channels})}),
        {output_[1] * phases});
  }

  ValueId convolve(const Runs& runs, ValueId residual) {
    Conv conv{.groups = op_.groups};
    ValueId x = node_.inputs[kData];
    for (const int axis : {0, 1}) {
      const Run& run = runs[axis];
      Slice reach = axes_[axis].reach(run);
      reach.axis = 2 + axis;
      x = slice(x, reach);
      conv.window.kernel[axis] = run.taps;
      conv.window.dilations[axis] = run.taps == 1 ? 1 : axes_[axis].dilation;
      conv.window.pad_begin[axis] = reach.start - run.first_cell;
      conv.window.pad_end[axis] = axes_[axis].end_cell(run) - reach.start - reach.count;
    }
    return add(conv, {x, filters(runs), biases(runs[0].phases * runs[1].phases), residual});
  }

  // As [images, cells down, phases down, cells across, phases across, groups, channels].
  ValueId piece(size_t down, size_t across) {
    const Runs runs{axes_[0].runs[down], axes_[1].runs[across]};
    const ValueId split =
        reshape(convolve(runs, kAbsent), {output_[0], op_.groups, runs[0].phases, runs[1].phases,
                                          output_[1] / op_.groups, axes_[0].cells, axes_[1].cells});
    const ValueId ordered = add(Transpose{{0, 5, 2, 6, 3, 1, 4}}, {split});
    const Pair rows = axes_[0].gaps(down);
    const Pair columns = axes_[1].gaps(across);
    if (rows == Pair{0, 0} && columns == Pair{0, 0}) return ordered;
    return add(Pad{{0, 0, rows[0], 0, columns[0], 0, 0}, {0, 0, rows[1], 0, columns[1], 0, 0}},
               {ordered});
  }

  ValueId interleave() {
    const auto join = [&](int axis, const std::vector<ValueId>& parts) {
      return parts.size() == 1 ? parts[0] : add(Concat{axis}, parts);
    };
    std::vector<ValueId> rows(axes_[0].runs.size());
    for (size_t down = 0; down < rows.size(); ++down) {
      std::vector<ValueId> pieces(axes_[1].runs.size());
      for (size_t across = 0; across < pieces.size(); ++across)
        pieces[across] = piece(down, across);
      rows[down] = join(4, pieces);
    }
    const ValueId pixels = reshape(join(2, rows), {output_[0], axes_[0].cells * axes_[0].phases,
                                                   axes_[1].cells * axes_[1].phases, output_[1]});
    const ValueId picture = add(Transpose{{0, 3, 1, 2}}, {pixels});
    return slice(slice(picture, {2, 0, output_[2]}), {3, 0, output_[3]});
  }

  Rewriter& rewriter_;
  const Node& node_;
  const ConvTranspose& op_;
  Shape input_;
  Shape output_;
  std::array<PhasedAxis, 2> axes_;
  bool has_gaps_;
};

}  // namespace

ValueId lower_conv_transpose(Rewriter& rewriter, const Node& node) {
  return is_op<ConvTranspose>(&node) ? Lowering(rewriter, node).run() : kAbsent;
}

}  // namespace lamina
