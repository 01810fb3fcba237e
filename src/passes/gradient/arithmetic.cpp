// The gradients of elementwise ops and reductions, and the choice of a node's rule.
#include "core/error.h"
#include "passes/gradient/tape.h"

namespace lamina::gradient {
namespace {

using Function = Activation::Kind;
using Operator = Binary::Kind;

// Such a function's input need not be kept, so it can be fused or run in place.
bool output_tells_slope(const Activation& function) {
  return is_clamp(function) || (function.kind == Function::leaky_relu && function.alpha > 0);
}

// dy where x is positive, and 0 elsewhere.
ValueId where_positive(Tape& tape, ValueId x, ValueId dy) {
  return tape.add(ActivationGradient{{Function::relu}}, {tape.broadcast(x, tape.shape(dy)), dy});
}

// 1 where they are equal, and 0 elsewhere.
ValueId equals(Tape& tape, ValueId a, ValueId b) {
  return tape.add(Cast{DType::f32}, {tape.combine(Operator::equal, a, b)});
}

void differentiate(Tape& tape, const Unary& op, ValueId dy) {
  const ValueId x = output_tells_slope(op.function) ? tape.output() : tape.input(0);
  tape.give(0, tape.add(ActivationGradient{op.function}, {x, dy}));
}

// The gradient of operand 0 or 1, in the shape of the output. Of equal extremes, the first wins.
ValueId binary_gradient(Tape& tape, Operator kind, int side, ValueId dy) {
  const ValueId a = tape.input(0);
  const ValueId b = tape.input(1);
  const auto negated = [&](ValueId x) { return tape.apply({Function::negate}, x); };
  const auto over_b = [&](ValueId x) { return tape.combine(Operator::divide, x, b); };
  switch (kind) {
    case Operator::subtract: return side == 0 ? dy : negated(dy);
    case Operator::multiply: return tape.times(dy, side == 0 ? b : a);
    case Operator::divide:
      return side == 0 ? over_b(dy) : negated(tape.times(over_b(dy), over_b(a)));
    case Operator::maximum:
    case Operator::minimum: {
      const ValueId lead = kind == Operator::maximum ? tape.minus(b, a) : tape.minus(a, b);
      const ValueId second = where_positive(tape, lead, dy);
      return side == 0 ? tape.minus(dy, second) : second;
    }
    case Operator::power: {
      // The 1s turn an infinity that would meet a factor of 0 into a number.
      const ValueId zero = tape.scalar(0);
      if (side == 0) {
        const ValueId lower = tape.minus(b, tape.minus(tape.scalar(1), equals(tape, b, zero)));
        return tape.times(tape.times(dy, b), tape.combine(Operator::power, a, lower));
      }
      const ValueId base = tape.combine(Operator::add, a, equals(tape, a, zero));
      return tape.times(tape.times(dy, tape.combine(Operator::power, a, b)),
                        tape.apply({Function::log}, base));
    }
    case Operator::prelu: {
      const ValueId positive = where_positive(tape, a, dy);
      const ValueId negative = tape.minus(dy, positive);
      return side == 0 ? tape.add(Affine{}, {negative, b, positive}) : tape.times(negative, a);
    }
    case Operator::modulo:
      return side == 0 ? dy : negated(tape.times(dy, tape.apply({Function::floor}, over_b(a))));
    default: return dy;
  }
}

void differentiate(Tape& tape, const Binary& op, ValueId dy) {
  for (const int side : {1, 0}) {
    if (tape.needs(side)) tape.give(side, binary_gradient(tape, op.kind, side, dy));
  }
}

void differentiate(Tape& tape, const Affine&, ValueId dy) {
  tape.give(2, dy);
  if (tape.needs(1)) tape.give(1, tape.times(dy, tape.input(0)));
  if (tape.needs(0)) tape.give(0, tape.times(dy, tape.input(1)));
}

void differentiate(Tape& tape, const Select& op, ValueId dy) {
  const ValueId condition = tape.node().inputs[0];
  if (tape.needs(1)) tape.give(1, tape.add(op, {condition, dy, tape.scalar(0)}));
  if (tape.needs(2)) tape.give(2, tape.add(op, {condition, tape.scalar(0), dy}));
}

void differentiate(Tape& tape, const Dropout& op, ValueId dy) {
  tape.give(0, tape.add(op, {dy, tape.node().input(1)}));
}

// For each element, the product of the others in its group. It divides by no zero.
ValueId other_factors(Tape& tape, const std::vector<int>& axes) {
  const ValueId is_zero = equals(tape, tape.input(0), tape.scalar(0));
  const ValueId nonzero = tape.combine(Operator::add, tape.input(0), is_zero);
  const ValueId product = tape.reduce(Reduce::Kind::product, nonzero, axes);
  return tape.times(tape.combine(Operator::divide, product, nonzero),
                    equals(tape, tape.reduce(Reduce::Kind::sum, is_zero, axes), is_zero));
}

// Equal extremes share the gradient.
void differentiate(Tape& tape, const Reduce& op, ValueId dy) {
  const Shape shape = tape.input_shape();
  if (op.kind == Reduce::Kind::product)
    return tape.give(0, tape.times(other_factors(tape, op.axes), dy));
  if (op.kind == Reduce::Kind::max || op.kind == Reduce::Kind::min) {
    const ValueId wins = equals(tape, tape.input(0), tape.output());
    const ValueId winners = tape.reduce(Reduce::Kind::sum, wins, op.axes);
    return tape.give(0, tape.times(wins, tape.combine(Operator::divide, dy, winners)));
  }
  if (op.kind == Reduce::Kind::mean) {
    const int64_t count = element_count(shape) / element_count(tape.shape(dy));
    dy = tape.times(dy, tape.scalar(1 / static_cast<double>(count)));
  }
  tape.give(0, tape.broadcast(dy, shape));
}

void differentiate(Tape& tape, const Softmax& op, ValueId dy) {
  const ValueId y = tape.output();
  const ValueId weighted = op.logarithm ? dy : tape.times(dy, y);
  const ValueId shares = op.logarithm ? tape.apply({Function::exp}, y) : y;
  const ValueId total = tape.reduce(Reduce::Kind::sum, weighted, {op.axis});
  tape.give(0, tape.minus(weighted, tape.times(shares, total)));
}

// Takes the op's last stage off, and returns the gradient before it.
template <class Known>
ValueId undo_activation(Tape& tape, Known& op, ValueId dy) {
  const Activation function = op.activation;
  if (function.is_identity()) return dy;
  if (std::is_same_v<Known, Normalize> && is_clamp(function) &&
      tape.node().input(kResidual) == kAbsent) {
    return dy;
  }
  op.activation = {};
  const ValueId x = output_tells_slope(function) ? tape.output() : tape.add(op, tape.node().inputs);
  return tape.add(ActivationGradient{function}, {x, dy});
}

}  // namespace

void differentiate(Tape& tape, ValueId dy) {
  if (is_op<Copy, Cast, Broadcast>(&tape.node())) return tape.give(0, dy);
  Op stripped = tape.node().op;  // of its activation
  std::visit(
      [&]<class Known>(Known& op) {
        if constexpr (requires { differentiate(tape, op, dy); }) {
          if constexpr (requires { op.activation; }) dy = undo_activation(tape, op, dy);
          differentiate(tape, op, dy);
        } else {
          fail("{} has no gradient; --outputs can cut the model before this layer", Known::kName);
        }
      },
      stripped);
}

}  // namespace lamina::gradient
