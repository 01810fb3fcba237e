#include "runtime/step_info.h"

#include <algorithm>

#include "passes/layout/order.h"

namespace lamina {
namespace {

Shape in_source_layout(Shape shape, const SourceLayer& layer) {
  const auto is_so_already = [&](const TensorInfo& output) { return output.shape == shape; };
  if (layer.channels_last && shape.size() == 4 &&
      std::ranges::none_of(layer.outputs, is_so_already)) {
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  }
  return shape;
}

StepInfo overhead(std::string name, std::string type, std::span<const TensorType> moved) {
  StepInfo step{.name = std::move(name), .type = std::move(type), .is_overhead = true};
  for (const TensorType& tensor : moved) {
    step.shapes.push_back(tensor.shape);
    step.traffic_bytes += tensor.byte_size();
  }
  return step;
}

}  // namespace

StepInfo describe_step(const ProgramStep& step, const std::vector<SourceLayer>& layers) {
  const Task& task = step.task;
  StepInfo info{.name = std::string(op_name(task.op)), .layers = step.layers};
  info.type = info.name;
  if (!step.layers.empty()) {
    const SourceLayer& first = layers.at(step.layers.front());
    info.name = first.name;
    if (!std::holds_alternative<Copy>(task.op)) info.type = first.type;
  }
  std::vector<std::optional<TensorType>> types;
  types.reserve(task.inputs.size());
  for (const std::optional<Operand>& input : task.inputs) {
    types.push_back(input ? std::optional<TensorType>(input->view) : std::nullopt);
    // Shape rules know nothing of narrowed activations.
    if (input && is_floating(input->view.dtype)) types.back()->dtype = DType::f32;
  }
  info.flops = flops(task.op, Operands(std::move(types)));

  for (auto address = step.inputs.begin(); address != step.inputs.end(); ++address) {
    const bool repeated = std::find(step.inputs.begin(), address, *address) != address;
    if (address->buffer == kNoBuffer || repeated) continue;
    const View& view = task.input(address - step.inputs.begin())->view;
    info.traffic_bytes += stored_size(view) * size_of(view.dtype);
  }
  for (const View& output : task.outputs) {
    info.shapes.push_back(step.layers.empty()
                              ? output.shape
                              : in_source_layout(output.shape, layers[step.layers.front()]));
    info.traffic_bytes += output.byte_size();
  }
  return info;
}

void count_memory(const Program& program, std::vector<StepInfo>& steps) {
  std::vector<size_t> freed(steps.size());
  for (const Buffer& buffer : program.buffers) {
    if (buffer.first_step < 0 || buffer.space == Location::Space::input) continue;
    steps[buffer.first_step].allocated_bytes += buffer.bytes;
    if (buffer.space == Location::Space::arena) freed[buffer.last_step] += buffer.bytes;
  }
  size_t in_use = 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    StepInfo& step = steps[index];
    in_use += step.allocated_bytes;
    step.peak_bytes = in_use + step.kernel.scratch_bytes;
    in_use -= freed[index];
    step.in_use_bytes = in_use;
  }
}

std::vector<StepInfo> describe_overheads(const Schedule& schedule) {
  return {overhead("copy to device", "Transfer", schedule.inputs),
          overhead("copy from device", "Transfer", schedule.outputs), overhead("gaps", "Idle", {})};
}

}  // namespace lamina
