#include "backends/gpu/kernels/map.h"

#include <numeric>

#include "backends/gpu/kernels/kernels.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

constexpr int kThreads = 128;

int64_t lanes_for(const View& output, int axis, int64_t most) {
  if (output.rank() == 0) return 1;
  const int64_t vector = kVectorBytes / static_cast<int64_t>(size_of(output.dtype));
  return std::gcd(std::gcd(output.shape[axis], vector), most);
}

bool is_float(const View& view) { return is_floating(view.dtype) && view.dtype != DType::f64; }

template <class Known>
constexpr bool kIsGenerated = requires(Known op, Task task) { generate(op, task, true); };

template <class Known>
constexpr bool kIsAssembled =
    requires(Known op, Task task, Device& device) { assemble(op, task, true, device); };

bool is_known(const Op& op) {
  return std::visit(
      []<class Known>(const Known&) {
        return kIsGenerated<Known> || kIsAssembled<Known> || std::is_same_v<Known, SplitConv> ||
               std::is_same_v<Known, Dense> || std::is_same_v<Known, WeightGradient>;
      },
      op);
}

bool has_valid_indices(const Task& task, int64_t size) {
  const std::optional<Tensor>& constant = task.input(1)->constant;
  if (!constant) return false;
  const std::span<const int64_t> indices = constant->values<int64_t>();
  return std::all_of(indices.begin(), indices.end(),
                     [&](int64_t index) { return index >= -size && index < size; });
}

}  // namespace

MapWriter::MapWriter(const View& output, int lane_axis, bool aligned, int64_t most_lanes,
                     std::optional<DType> raw)
    : SourceWriter(lanes_for(output, lane_axis, most_lanes), raw),
      output_(output),
      lane_axis_(lane_axis),
      aligned_(aligned),
      lanes_(lanes_for(output, lane_axis, most_lanes)) {}

Source MapWriter::map(std::string_view body, const std::vector<int>& order) {
  add_argument("y", output_, lane_axis_, aligned_);
  Shape cells = output_.shape;
  if (lanes_ > 1) cells[lane_axis_] /= lanes_;
  const int64_t count = element_count(cells);
  const std::string spread = lanes_ > 1 ? fmt::format("i{} *= V;", lane_axis_) : "";
  sizes({{"CELLS", count}});
  const std::string place = coordinates("cell", cells, order);
  return finish(fmt::format("START;\nconst Index cell = (Index)GROUP * THREADS + THREAD;\n"
                            "if (cell >= CELLS) return;\n{}{}\nValue v[V];\n{}\n"
                            "y_write(y, y_here, v);",
                            place, spread, body),
                ceil_div(count, kThreads), kThreads);
}

int fastest_axis(const View& view) { return view.rank() == 0 ? 0 : memory_order(view).front(); }

bool has_kernel(const Task& task) {
  if (!is_known(task.op)) return false;
  for (const std::optional<Operand>& input : task.inputs) {
    if (input && input->view.size() == 0) return false;
  }
  if (const auto* gather = std::get_if<Gather>(&task.op)) {
    return has_valid_indices(task, task.input(0)->view.shape[gather->axis]);
  }
  if (const auto* scatter = std::get_if<ScatterAdd>(&task.op)) {
    constexpr int64_t kLargestTable = 1 << 13;  // OpenCL promises 64 KB for them
    return has_valid_indices(task, scatter->size) &&
           scatter->size + task.input(1)->view.size() < kLargestTable;
  }
  if (std::holds_alternative<PoolGradient>(task.op)) return true;
  if (std::holds_alternative<Copy>(task.op) || std::holds_alternative<Pad>(task.op)) return true;
  const View& first = task.input(0)->view;
  if (std::holds_alternative<Select>(task.op)) return is_float(task.outputs[0]);
  if (!std::holds_alternative<Cast>(task.op)) return is_float(first);
  return first.dtype != DType::f64 && is_float(task.outputs[0]);
}

Source generate(const Task& task, bool aligned) {
  return std::visit(
      [&]<class Known>(const Known& op) -> Source {
        if constexpr (kIsGenerated<Known>) return generate(op, task, aligned).named(Known::kName);
        fail("there is no GPU kernel for {}", Known::kName);
      },
      task.op);
}

Routine assemble(const Task& task, bool aligned, Device& device) {
  return std::visit(
      [&]<class Known>(const Known& op) -> Routine {
        if constexpr (kIsAssembled<Known>) return assemble(op, task, aligned, device);
        return {"generated", device.compile(generate(task, aligned))};
      },
      task.op);
}

Source generate_copy(const View& from, const View& to, bool aligned) {
  return generate({Copy{}, {Operand{from}}, {to}}, aligned);
}

bool same_layout(const View& a, const View& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

Source generate_noise(DType dtype, int64_t count, float scale) {
  MapWriter writer(dense_view({dtype, {count}}), 0, false, 1);
  writer.define_float("SCALE", scale);
  return writer
      .map(R"(
    uint bits = (uint)i0 * 2654435761u;
    bits = (bits ^ bits >> 15) * 2246822519u;
    v[0] = ((float)(bits >> 8) / 8388608 - 1) * SCALE;)")
      .named("noise");
}

}  // namespace lamina::gpu
