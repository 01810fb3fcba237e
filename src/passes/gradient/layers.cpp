// The gradients of convolutions, products, pools and normalisations.
#include <numeric>

#include "passes/gradient/tape.h"

namespace lamina::gradient {
namespace {

using Kind = Activation::Kind;

void give_bias_and_residual(Tape& tape, ValueId dy, int channel_axis) {
  if (tape.needs(kBias)) tape.give(kBias, tape.sum_to_axis(dy, channel_axis));
  tape.give(kResidual, dy);
}

ValueId swap_last_axes(Tape& tape, ValueId value) {
  std::vector<int> order(tape.shape(value).size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order.end()[-2]);
  return tape.add(Transpose{order}, {value});
}

// Running statistics are seldom asked for, but they may be inputs of the model.
void give_statistics(Tape& tape, const Normalize& op, ValueId dscale, ValueId dshift) {
  if (!tape.needs(Normalize::kMean) && !tape.needs(Normalize::kVariance)) return;
  const ValueId spread =
      tape.combine(Binary::Kind::add, tape.input(Normalize::kVariance), tape.scalar(op.epsilon));
  const auto scaled = [&](ValueId sum, float power, float factor) {
    return tape.times(tape.times(sum, tape.apply({Kind::power, power}, spread)),
                      tape.times(tape.input(Normalize::kScale), tape.scalar(factor)));
  };
  tape.give(Normalize::kMean, scaled(dshift, -0.5F, -1));
  tape.give(Normalize::kVariance, scaled(dscale, -1, -0.5F));
}

}  // namespace

// The data's gradient comes last, so that it is still in the cache for the next layer.
void differentiate(Tape& tape, const Conv& op, ValueId dy) {
  const Window& window = op.window;
  give_bias_and_residual(tape, dy, 1);
  if (tape.needs(kWeights)) {
    tape.give(kWeights, tape.add(WeightGradient{window, op.groups}, {tape.input(kData), dy}));
  }
  if (!tape.needs(kData)) return;
  ConvTranspose back{window, op.groups};
  for (const int axis : {0, 1}) {
    const int64_t padded =
        tape.input_shape()[2 + axis] + window.pad_begin[axis] + window.pad_end[axis];
    back.output_padding[axis] = (padded - window.extent(axis)) % window.strides[axis];
  }
  tape.give(kData, tape.add(back, {dy, tape.input(kWeights), kAbsent, tape.take(kData)}));
}

void differentiate(Tape& tape, const ConvTranspose& op, ValueId dy) {
  give_bias_and_residual(tape, dy, 1);
  // An output padding of a whole stride leaves room for windows that no input cell has.
  const Shape spare{0, 0, op.output_padding[0] / op.window.strides[0],
                    op.output_padding[1] / op.window.strides[1]};
  if (tape.needs(kWeights)) {
    const ValueId x = tape.add(Pad{Shape(4), spare}, {tape.input(kData)});
    tape.give(kWeights, tape.add(WeightGradient{op.window, op.groups}, {dy, x}));
  }
  if (!tape.needs(kData)) return;
  ValueId dx = tape.add(Conv{op.window, op.groups}, {dy, tape.input(kWeights)});
  for (const int axis : {2, 3}) dx = tape.slice(dx, axis, 0, tape.input_shape()[axis]);
  tape.give(kData, dx);
}

void differentiate(Tape& tape, const Dense&, ValueId dy) {
  const Shape shape = tape.shape(dy);
  give_bias_and_residual(tape, dy, static_cast<int>(shape.size()) - 1);
  if (tape.needs(kWeights)) {
    const auto as_pixels = [&](ValueId rows) {
      return tape.reshape(rows,
                          {element_count(shape) / shape.back(), tape.shape(rows).back(), 1, 1});
    };
    const ValueId filters =
        tape.add(WeightGradient{}, {as_pixels(tape.input(kData)), as_pixels(dy)});
    tape.give(kWeights, tape.reshape(filters, tape.input_shape(kWeights)));
  }
  if (!tape.needs(kData)) return;
  const ValueId weights = swap_last_axes(tape, tape.input(kWeights));
  tape.give(kData, tape.add(Dense{}, {dy, weights, kAbsent, tape.take(kData)}));
}

void differentiate(Tape& tape, const MatMul&, ValueId dy) {
  if (tape.needs(1)) tape.give(1, tape.add(MatMul{}, {swap_last_axes(tape, tape.input(0)), dy}));
  if (tape.needs(0)) tape.give(0, tape.add(MatMul{}, {dy, swap_last_axes(tape, tape.input(1))}));
}

void differentiate(Tape& tape, const Pool& op, ValueId dy) {
  if (tape.needs(1)) tape.give(1, tape.sum_to_axis(dy, 1));
  if (!tape.needs(0)) return;
  PoolGradient back{op, {tape.input_shape()[2], tape.input_shape()[3]}};
  back.pool.activation = {};
  tape.give(0, tape.add(back, {op.kind == Pool::Kind::max ? tape.input(0) : kAbsent, dy}));
}

void differentiate(Tape& tape, const Lrn& op, ValueId dy) {
  tape.give(0, tape.add(LrnGradient{op}, {tape.input(0), dy}));
}

void differentiate(Tape& tape, const LayerNorm& op, ValueId dy) {
  const auto mean = [&](ValueId value) {
    return tape.reduce(Reduce::Kind::mean, value, {op.axis});
  };
  const ValueId centred = tape.minus(tape.input(0), mean(tape.input(0)));
  const ValueId spread =
      tape.combine(Binary::Kind::add, mean(tape.times(centred, centred)), tape.scalar(op.epsilon));
  const ValueId gain = tape.apply({Kind::power, -0.5F}, spread);
  const ValueId standard = tape.times(centred, gain);
  if (tape.needs(2)) tape.give(2, tape.sum_to_axis(dy, op.axis));
  if (tape.needs(1)) tape.give(1, tape.sum_to_axis(tape.times(dy, standard), op.axis));
  if (!tape.needs(0)) return;
  if (tape.input(1) != kAbsent) {
    Shape line(tape.input_shape().size(), 1);
    line[op.axis] = tape.input_shape()[op.axis];
    dy = tape.times(dy, tape.reshape(tape.input(1), line));
  }
  const ValueId lost = tape.add(Affine{}, {standard, mean(tape.times(dy, standard)), mean(dy)});
  tape.give(0, tape.times(tape.minus(dy, lost), gain));
}

void differentiate(Tape& tape, const Normalize& op, ValueId dy) {
  tape.give(kResidual, dy);
  const bool by_batch = is_op<Moments>(tape.writer(Normalize::kMean));
  std::vector<ValueId> inputs = tape.node().inputs;
  inputs[kResidual] = dy;
  // Whichever of these nodes nothing reads, `optimize` removes.
  const std::vector<ValueId> sums = tape.add_all(NormalizeSums{op}, inputs);
  tape.give(Normalize::kScale, sums[0]);
  tape.give(Normalize::kShift, sums[1]);
  if (by_batch) {
    inputs.insert(inputs.end(), sums.begin(), sums.end());
  } else {
    give_statistics(tape, op, sums[0], sums[1]);
  }
  if (tape.needs(kData)) tape.give(kData, tape.add(NormalizeGradient{op}, inputs));
}

}  // namespace lamina::gradient
