#include "formats/onnx/writer/step.h"

namespace lamina::onnx::writer {
namespace {

// A place on an axis of `size` cells. One that keeps its distance from the end is counted from it.
Trace place(const Step& step, const Trace& cell, const Trace& size) {
  Trace from_end(cell.size());
  std::transform(cell.begin(), cell.end(), size.begin(), from_end.begin(), std::minus());
  if (is_fixed(cell)) return cell[0] < 0 ? step.fixed(INT64_MIN) : cell;
  if (!is_fixed(from_end)) return cell;
  return from_end[0] < 0 ? from_end : step.fixed(INT64_MAX);
}

}  // namespace

// In ONNX, 0 keeps the input's dimension and one -1 takes what is left.
std::string write(Step& step, const Reshape&) {
  const std::vector<Trace>& input = step.input_shapes[0];
  std::vector<Trace> shape = step.shape;
  Trace* rest = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Trace& size = shape[axis];
    if (is_fixed(size)) continue;
    if (axis < input.size() && size == input[axis]) {
      size = step.fixed(0);
    } else if (rest == nullptr || step.draft.can_derive(*rest)) {
      rest = &size;
    }
  }
  if (rest != nullptr && std::count(shape.begin(), shape.end(), step.fixed(kFreeDim)) == 0) {
    *rest = step.fixed(-1);
  }
  return step.draft.add("Reshape", {step.input(0), step.draft.computed_list(shape)});
}

std::string write(Step& step, const Transpose& op) {
  if (op.order.empty()) return step.input(0);
  return step.draft.add("Transpose", step.inputs,
                        {{"perm", Integers(op.order.begin(), op.order.end())}});
}

std::string write(Step& step, const Slice& op) {
  Draft& draft = step.draft;
  const Trace& size = step.input_shapes[0][op.axis];
  const auto past_last = [](const Slice& at) {
    return at.start + (at.count - 1) * at.step + (at.step > 0 ? 1 : -1);
  };
  const Trace start =
      place(step, step.trace<Slice>([](const Slice& at) { return at.start; }), size);
  Trace end = place(step, step.trace<Slice>(past_last), size);
  const auto runs_out = [&](const Slice& at, size_t variant) {
    return at.start + at.count * at.step >= size[variant];
  };
  if (!is_fixed(end) && step.always<Slice>(runs_out)) end = step.fixed(INT64_MAX);
  return draft.add("Slice",
                   {step.input(0), draft.computed_list({start}), draft.computed_list({end}),
                    draft.list({op.axis}), draft.list({op.step})});
}

std::string write(Step& step, const Broadcast&) {
  return step.draft.add("Expand", {step.input(0), step.draft.computed_list(step.shape)});
}

std::string write(Step& step, const Concat& op) {
  return step.draft.add("Concat", step.inputs, on_axis(op.axis));
}

std::string write(Step& step, const Pad& op) {
  static constexpr std::array kModes{"constant", "reflect", "edge", "wrap"};
  Draft& draft = step.draft;
  std::vector<Trace> cells;
  for (const auto side : {&Pad::before, &Pad::after}) {
    for (size_t axis = 0; axis < op.before.size(); ++axis) {
      cells.push_back(step.trace<Pad>([&](const Pad& at) { return (at.*side)[axis]; }));
    }
  }
  const std::string value = op.value == 0 ? "" : draft.scalar(op.value, step.type().dtype);
  return draft.add("Pad", {step.input(0), draft.computed_list(cells), value},
                   {{"mode", std::string(kModes.at(static_cast<size_t>(op.mode)))}});
}

std::string write(Step& step, const Gather& op) {
  return step.draft.add("Gather", step.inputs, on_axis(op.axis));
}

}  // namespace lamina::onnx::writer
