// The gradients of ops that move or resample elements: each goes back to where it came from.
#include "passes/gradient/tape.h"
#include "passes/layout/order.h"

namespace lamina::gradient {
namespace {

// A constant list of `entry(index)`.
template <class Entry>
ValueId list(Tape& tape, int64_t count, const Entry& entry) {
  std::vector<decltype(entry(0))> entries(count);
  for (int64_t index = 0; index < count; ++index) entries[index] = entry(index);
  return tape.constant(Tensor::of({count}, entries));
}

ValueId scatter(Tape& tape, int axis, ValueId dy, ValueId cells) {
  return tape.add(ScatterAdd{axis, tape.input_shape()[axis]}, {dy, cells});
}

ValueId unresize(Tape& tape, const Resize& op, int axis, ValueId dy) {
  const int64_t size = tape.input_shape()[2 + axis];
  const auto samples = [&](auto field) {
    return list(tape, op.size[axis],
                [&](int64_t index) { return op.sample(axis, index, size).*field; });
  };
  const ValueId low = samples(&Resize::Sample::low);
  if (op.mode != Resize::Mode::linear) return scatter(tape, 2 + axis, dy, low);
  const Shape line = axis == 0 ? Shape{op.size[0], 1} : Shape{op.size[1]};
  const ValueId upper = tape.times(dy, tape.reshape(samples(&Resize::Sample::fraction), line));
  return tape.combine(Binary::Kind::add, scatter(tape, 2 + axis, tape.minus(dy, upper), low),
                      scatter(tape, 2 + axis, upper, samples(&Resize::Sample::high)));
}

}  // namespace

void differentiate(Tape& tape, const Reshape&, ValueId dy) {
  tape.give(0, tape.reshape(dy, tape.input_shape()));
}

void differentiate(Tape& tape, const Transpose& op, ValueId dy) {
  tape.give(0, tape.add(Transpose{inverse(op.order)}, {dy}));
}

void differentiate(Tape& tape, const Slice& op, ValueId dy) {
  if (op.step != 1) {
    const auto cell = [&](int64_t index) { return op.start + index * op.step; };
    return tape.give(0, scatter(tape, op.axis, dy, list(tape, op.count, cell)));
  }
  const Shape shape = tape.input_shape();
  Pad pad{Shape(shape.size()), Shape(shape.size())};
  pad.before[op.axis] = op.start;
  pad.after[op.axis] = shape[op.axis] - op.start - op.count;
  tape.give(0, tape.add(pad, {dy}));
}

void differentiate(Tape& tape, const Concat& op, ValueId dy) {
  int64_t start = 0;
  for (size_t part = 0; part < tape.node().inputs.size(); ++part) {
    const int64_t count = tape.input_shape(part)[op.axis];
    if (tape.needs(part)) tape.give(part, tape.slice(dy, op.axis, start, count));
    start += count;
  }
}

void differentiate(Tape& tape, const Pad& op, ValueId dy) {
  const Shape shape = tape.input_shape();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (op.mode == Pad::Mode::constant || op.before[axis] + op.after[axis] == 0) {
      dy = tape.slice(dy, axis, op.before[axis], shape[axis]);
    } else {
      const ValueId cells = list(tape, shape[axis], [](int64_t index) { return index; });
      dy = scatter(tape, axis, dy,
                   tape.add(Pad{{op.before[axis]}, {op.after[axis]}, op.mode}, {cells}));
    }
  }
  tape.give(0, dy);
}

void differentiate(Tape& tape, const Gather& op, ValueId dy) {
  Shape shape = tape.input_shape();
  shape[op.axis] = element_count(tape.input_shape(1));
  tape.give(0, scatter(tape, op.axis, tape.reshape(dy, shape),
                       tape.reshape(tape.node().inputs[1], {shape[op.axis]})));
}

void differentiate(Tape& tape, const Resize& op, ValueId dy) {
  tape.give(0, unresize(tape, op, 1, unresize(tape, op, 0, dy)));
}

}  // namespace lamina::gradient
