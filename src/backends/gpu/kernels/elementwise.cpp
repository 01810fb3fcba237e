#include <fmt/format.h>

#include <cstring>

#include "backends/gpu/kernels/map.h"
#include "backends/reference/elements.h"

namespace lamina::gpu {
namespace {

// Elements that keep their type are moved bit for bit.
std::optional<DType> raw_type(const Task& task) {
  const DType dtype = task.outputs[0].dtype;
  return task.input(0)->view.dtype == dtype ? std::optional(dtype) : std::nullopt;
}

// `formula` is of the inputs a, b and c.
Source elementwise(const Task& task, bool aligned, std::string_view formula,
                   const Activation& activation = {}) {
  const View& y = task.outputs[0];
  MapWriter writer(y, fastest_axis(y), aligned);
  writer.define_activation("activate", activation);
  if (const auto* gradient = std::get_if<ActivationGradient>(&task.op)) {
    writer.define_slope("slope", gradient->function);
  }
  writer.add(R"(FUNCTION float modulo(float a, float b) {
    const float rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  })");
  std::string reads;
  std::string lane;
  for (size_t index = 0; index < task.inputs.size(); ++index) {
    const std::string name = fmt::format("x{}", index);
    writer.add_input(name, stretched(task.input(index)->view, y.shape));
    reads += fmt::format("float {0}_v[V]; {0}_read({0}, {0}_here, {0}_v);\n", name);
    lane += fmt::format("const float {} = {}_v[l]; ", "abc"[index], name);
  }
  return writer.map(fmt::format("{}EACH(l) {{ {}v[l] = activate({}); }}", reads, lane, formula));
}

std::string_view formula(Binary::Kind kind) {
  using enum Binary::Kind;
  switch (kind) {
    case add: return "a + b";
    case subtract: return "a - b";
    case multiply: return "a * b";
    case divide: return "a / b";
    case maximum: return "maximum(a, b)";
    case minimum: return "minimum(a, b)";
    case power: return "pow(a, b)";
    case prelu: return "a < 0 ? a * b : a";
    case modulo: return "modulo(a, b)";
    case equal: return "a == b ? 1.0f : 0.0f";
    case less: break;
  }
  return "a < b ? 1.0f : 0.0f";
}

// The cell that padding shows at `i` on an axis of `n`.
std::string_view formula(Pad::Mode mode) {
  switch (mode) {
    case Pad::Mode::wrap: return "(i % n + n) % n";
    case Pad::Mode::reflect: return "n == 1 ? 0 : n - 1 - away(away(i) % (2 * n - 2) - (n - 1))";
    case Pad::Mode::constant:
    case Pad::Mode::edge: break;
  }
  return "within(i, n)";
}

int64_t bits_of(float value, DType dtype) {
  Tensor element = Tensor::uninitialized({dtype, {}});
  reference::ElementWriter(element).set(0, double{value});
  int64_t bits = 0;
  std::memcpy(&bits, element.data(), element.byte_size());
  return bits;
}

std::vector<std::string> indices(int first, int count) {
  std::vector<std::string> names;
  for (int axis = first; axis < first + count; ++axis) names.push_back(fmt::format("i{}", axis));
  return names;
}

}  // namespace

Source generate(const Unary& op, const Task& task, bool aligned) {
  return elementwise(task, aligned, "a", op.function);
}

Source generate(const Binary& op, const Task& task, bool aligned) {
  return elementwise(task, aligned, formula(op.kind), op.activation);
}

Source generate(const Affine& op, const Task& task, bool aligned) {
  return elementwise(task, aligned, "a * b + c", op.activation);
}

Source generate(const Select&, const Task& task, bool aligned) {
  return elementwise(task, aligned, "a != 0 ? b : c");
}

Source generate(const ActivationGradient&, const Task& task, bool aligned) {
  return elementwise(task, aligned, "slope(a, b)");
}

Source generate(const Cast&, const Task& task, bool aligned) {
  return generate(Copy{}, task, aligned);
}

Source generate(const Copy&, const Task& task, bool aligned) {
  const View& y = task.outputs[0];
  MapWriter writer(y, fastest_axis(y), aligned, kVectorBytes, raw_type(task));
  writer.add_input("x", task.input(0)->view);
  return writer.map("x_read(x, x_here, v);");
}

Source generate(const Pad& op, const Task& task, bool aligned) {
  const View& x = task.input(0)->view;
  const View& y = task.outputs[0];
  const int lane_axis = fastest_axis(y);
  const bool whole_lanes = y.rank() > 0 && op.before[lane_axis] == 0 && op.after[lane_axis] == 0;
  MapWriter writer(y, lane_axis, aligned, whole_lanes ? kVectorBytes : 1, raw_type(task));
  writer.add_input("x", x);
  if (raw_type(task) && y.dtype != DType::f32) {
    writer.define("FILL",
                  fmt::format("(Value){:#x}UL", static_cast<uint64_t>(bits_of(op.value, y.dtype))));
  } else {
    writer.define_float("FILL", op.value);
  }
  writer.add(
      fmt::format("FUNCTION Index away(Index i) {{ return i < 0 ? -i : i; }}\n"
                  "FUNCTION Index shown(Index i, Index n) {{ return {}; }}\n",
                  formula(op.mode)));
  std::vector<std::string> cells;
  std::string outside = "0";
  for (int axis = 0; axis < y.rank(); ++axis) {
    const std::string cell = fmt::format("i{} - {}", axis, writer.size(op.before[axis]));
    cells.push_back(fmt::format("shown({}, {})", cell, writer.size(x.shape[axis])));
    if (op.mode == Pad::Mode::constant) outside += fmt::format(" || {} != {}", cell, cells.back());
  }
  return writer.map(fmt::format("x_read(x, x_at({}), v);\nif ({}) {{ EACH(l) v[l] = FILL; }}",
                                fmt::join(cells, ", "), outside));
}

Source generate(const Gather& op, const Task& task, bool aligned) {
  const View& x = task.input(0)->view;
  const View& list = task.input(1)->view;
  const View& y = task.outputs[0];
  MapWriter writer(y, fastest_axis(y), aligned, 1, raw_type(task));
  writer.add_input("x", x);
  writer.add_input("list", list);
  std::vector<std::string> cells = indices(0, op.axis);
  cells.push_back(fmt::format("chosen < 0 ? chosen + {} : chosen", writer.size(x.shape[op.axis])));
  const std::vector<std::string> rest = indices(op.axis + list.rank(), x.rank() - op.axis - 1);
  cells.insert(cells.end(), rest.begin(), rest.end());
  return writer.map(fmt::format("const Index chosen = list[list_at({})];\nx_read(x, x_at({}), v);",
                                fmt::join(indices(op.axis, list.rank()), ", "),
                                fmt::join(cells, ", ")));
}

}  // namespace lamina::gpu
