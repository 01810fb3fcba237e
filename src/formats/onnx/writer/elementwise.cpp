// Ops that work on each element, or along axes.
#include <numbers>
#include <numeric>

#include "formats/onnx/writer/step.h"

namespace lamina::onnx::writer {
namespace {

// x (1 + sigmoidal) / 2
std::string gelu(Draft& draft, const std::string& x, const std::string& sigmoidal) {
  const std::string gate = draft.add("Add", {sigmoidal, draft.scalar(1)});
  return draft.add("Mul", {draft.add("Mul", {x, gate}), draft.scalar(0.5)});
}

std::string gelu_tanh(Draft& draft, const std::string& x) {
  const std::string cube = draft.add("Pow", {x, draft.scalar(3)});
  const std::string sum = draft.add("Add", {x, draft.add("Mul", {cube, draft.scalar(0.044715)})});
  const std::string gain = draft.scalar(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return gelu(draft, x, draft.add("Tanh", {draft.add("Mul", {sum, gain})}));
}

std::string combine(Draft& draft, Binary::Kind kind, const Names& operands, DType dtype) {
  using enum Binary::Kind;
  static constexpr std::array kOps{"Add", "Sub",   "Mul", "Div",   "Max", "Min",
                                   "Pow", "PRelu", "Mod", "Equal", "Less"};
  if (dtype == DType::boolean && (kind == add || kind == maximum)) return draft.add("Or", operands);
  if (dtype == DType::boolean && (kind == multiply || kind == minimum)) {
    return draft.add("And", operands);
  }
  if (kind == modulo && is_floating(dtype)) {
    const std::string times = draft.add("Floor", {draft.add("Div", operands)});
    return draft.add("Sub", {operands[0], draft.add("Mul", {times, operands[1]})});
  }
  return draft.add(kOps.at(static_cast<size_t>(kind)), operands);
}

bool is_scalar(const Step& step, size_t index, float value) {
  const Tensor* tensor = step.graph.constant(step.node.inputs[index]);
  return tensor != nullptr && tensor->size() == 1 && tensor->values<float>()[0] == value;
}

std::string reduce(Draft& draft, const std::string& op, const std::string& x,
                   const Integers& axes) {
  if (op == "ReduceSum" || draft.opset() >= 18) return draft.add(op, {x, draft.list(axes)});
  return draft.add(op, {x}, {{"axes", axes}});
}

// `inputs` starts with x, the scale and the shift.
std::string normalize_by_batch(Step& step, const Names& inputs, float epsilon) {
  Draft& draft = step.draft;
  Integers axes{0};
  for (int axis = 2; axis < step.type().rank(); ++axis) axes.push_back(axis);
  Integers column(axes.size(), 1);
  column[0] = -1;
  const auto by_channel = [&](const std::string& x) {
    return draft.add("Reshape", {x, draft.list(column)});
  };
  const std::string centred =
      draft.add("Sub", {inputs[0], reduce(draft, "ReduceMean", inputs[0], axes)});
  const std::string variance =
      reduce(draft, "ReduceMean", draft.add("Mul", {centred, centred}), axes);
  const std::string deviation =
      draft.add("Sqrt", {draft.add("Add", {variance, draft.scalar(epsilon)})});
  const std::string scaled =
      draft.add("Mul", {draft.add("Div", {centred, deviation}), by_channel(inputs[1])});
  return draft.add("Add", {scaled, by_channel(inputs[2])});
}

}  // namespace

std::string activate(Draft& draft, const Activation& function, const std::string& x, DType dtype) {
  const auto [kind, alpha, beta] = function;
  const auto plain = [&](const char* op) { return draft.add(op, {x}); };
  using enum Activation::Kind;
  switch (kind) {
    case identity: return x;
    case relu: return plain("Relu");
    case clip: return draft.add("Clip", {x, draft.scalar(alpha, dtype), draft.scalar(beta, dtype)});
    case leaky_relu: return draft.add("LeakyRelu", {x}, {{"alpha", alpha}});
    case elu: return draft.add("Elu", {x}, {{"alpha", alpha}});
    case sigmoid: return plain("Sigmoid");
    case silu: return draft.add("Mul", {x, plain("Sigmoid")});
    case hard_sigmoid: return draft.add("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}});
    case hard_swish: return plain("HardSwish");
    case gelu: {
      const std::string scaled = draft.add("Div", {x, draft.scalar(std::numbers::sqrt2)});
      return writer::gelu(draft, x, draft.add("Erf", {scaled}));
    }
    case gelu_tanh: return writer::gelu_tanh(draft, x);
    case tanh: return plain("Tanh");
    case softplus: return plain("Softplus");
    case mish: return draft.add("Mul", {x, draft.add("Tanh", {plain("Softplus")})});
    case erf: return plain("Erf");
    case exp: return plain("Exp");
    case log: return plain("Log");
    case sqrt: return plain("Sqrt");
    case reciprocal: return plain("Reciprocal");
    case power: return draft.add("Pow", {x, draft.scalar(alpha)});
    case abs: return plain("Abs");
    case negate: return plain("Neg");
    case floor: return plain("Floor");
    case ceil: return plain("Ceil");
    case round: break;
  }
  return plain("Round");
}

std::string write(Step& step, const Unary& op) {
  return activate(step.draft, op.function, step.input(0), step.type().dtype);
}

std::string write(Step& step, const Binary& op) {
  const DType dtype = step.type().dtype;
  return activate(step.draft, op.activation, combine(step.draft, op.kind, step.inputs, dtype),
                  dtype);
}

std::string write(Step& step, const Affine& op) {
  std::string y = step.input(0);
  if (!is_scalar(step, 1, 1)) y = step.draft.add("Mul", {y, step.input(1)});
  if (!is_scalar(step, 2, 0)) y = step.draft.add("Add", {y, step.input(2)});
  return activate(step.draft, op.activation, y);
}

std::string write(Step& step, const Select&) { return step.draft.add("Where", step.inputs); }

std::string write(Step& step, const Cast& op) {
  return step.draft.add("Cast", step.inputs, {{"to", element_code(op.to)}});
}

std::string write(Step& step, const Quantize& op) {
  Draft& draft = step.draft;
  return draft.add("QuantizeLinear", {step.input(0), draft.scalar(op.output.scale),
                                      draft.scalar(op.output.zero_point, op.dtype)});
}

std::string write(Step& step, const Dequantize& op) {
  Draft& draft = step.draft;
  const DType dtype = step.type().dtype;
  const Tensor* factors = step.graph.constant(step.node.input(1));
  const Shape shape = factors != nullptr ? factors->shape() : Shape{};
  const int64_t count = element_count(shape);
  const auto axis = std::find(shape.begin(), shape.end(), count);
  if (count == 1 || axis == shape.end() || op.data.scale != 1) {
    const std::string y = draft.add("DequantizeLinear", {step.input(0), draft.scalar(op.data.scale),
                                                         draft.scalar(op.data.zero_point, dtype)});
    return step.input(1).empty() ? y : draft.add("Mul", {y, step.input(1)});
  }
  return draft.add("DequantizeLinear",
                   {step.input(0), draft.constant(factors->reshaped({count}), "scales"),
                    draft.filled({dtype, {count}}, op.data.zero_point)},
                   on_axis(step.type().rank() - (shape.end() - axis)));
}

std::string write(Step& step, const Reduce& op) {
  static constexpr std::array kOps{"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                                   "ReduceProd"};
  Draft& draft = step.draft;
  const Integers axes(op.axes.begin(), op.axes.end());
  if (axes.empty()) return step.input(0);
  if (step.type().rank() == 4 && step.type().dtype == DType::f32 && axes == Integers{2, 3}) {
    if (op.kind == Reduce::Kind::mean) return draft.add("GlobalAveragePool", step.inputs);
    if (op.kind == Reduce::Kind::max) return draft.add("GlobalMaxPool", step.inputs);
  }
  return reduce(draft, kOps.at(static_cast<size_t>(op.kind)), step.input(0), axes);
}

std::string write(Step& step, const Softmax& op) {
  return step.draft.add(op.logarithm ? "LogSoftmax" : "Softmax", step.inputs, on_axis(op.axis));
}

std::string write(Step& step, const LayerNorm& op) {
  Draft& draft = step.draft;
  Integers order(step.type().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[op.axis], order.back());
  const auto swapped = [&](const std::string& x) {
    return order[op.axis] == op.axis ? x : draft.add("Transpose", {x}, {{"perm", order}});
  };
  std::string scale = step.input(1);
  if (scale.empty()) {
    scale = draft.add("Expand", {draft.scalar(1), draft.computed_list({step.shape[op.axis]})});
  }
  return swapped(draft.add("LayerNormalization", {swapped(step.input(0)), scale, step.input(2)},
                           {{"epsilon", op.epsilon}}));
}

std::string write(Step& step, const BatchNorm& op) {
  Draft& draft = step.draft;
  const TensorType channels{DType::f32, {step.type().shape[1]}};
  const auto operand = [&](size_t index, double usual) {
    return step.input(index).empty() ? draft.filled(channels, usual) : step.input(index);
  };
  Names inputs{step.input(0), operand(BatchNorm::kScale, 1), operand(BatchNorm::kShift, 0),
               step.input(BatchNorm::kRunningMean), step.input(BatchNorm::kRunningVariance)};
  if (op.by_batch) return normalize_by_batch(step, inputs, op.epsilon);
  if (const Tensor* count = step.graph.constant(step.node.input(BatchNorm::kCount))) {
    const float total = count->values<float>()[0];
    const std::string share = draft.scalar(total == 0 ? 0 : 1 / double{total});
    for (std::string& sum : std::span(inputs).last(2)) sum = draft.add("Mul", {sum, share});
  }
  return draft.add("BatchNormalization", inputs,
                   {{"epsilon", op.epsilon}, {"momentum", op.momentum}});
}

std::string write(Step& step, const Dropout&) { return step.input(0); }

}  // namespace lamina::onnx::writer
