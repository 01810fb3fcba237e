#include "passes/layout/program.h"

namespace lamina {
namespace {

// Sums over a whole batch are few, and would overflow a narrow type.
std::vector<bool> buffers_of_sums(const Program& program) {
  std::vector<bool> holds_sums(program.buffers.size());
  for (const ProgramStep& step : program.steps) {
    const Op& op = step.task.op;
    if (std::holds_alternative<Moments>(op) || std::holds_alternative<NormalizeSums>(op) ||
        std::holds_alternative<WeightGradient>(op)) {
      for (const Address& output : step.outputs) holds_sums[output.buffer] = true;
    }
  }
  return holds_sums;
}

}  // namespace

void narrow_activations(Program& program, DType dtype) {
  const std::vector<bool> stays = buffers_of_sums(program);
  std::vector<bool> narrowed(program.buffers.size());
  const auto narrow = [&](Address& address, View& view) {
    if (address.buffer == kNoBuffer || view.dtype != DType::f32) return;
    Buffer& buffer = program.buffers[address.buffer];
    if (buffer.space != Location::Space::arena || stays[address.buffer]) return;
    view.dtype = dtype;
    address.offset /= 2;
    if (!narrowed[address.buffer]) buffer.bytes /= 2;
    narrowed[address.buffer] = true;
  };
  for (ProgramStep& step : program.steps) {
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      if (auto& input = step.task.inputs[index]) narrow(step.inputs[index], input->view);
    }
    for (size_t index = 0; index < step.outputs.size(); ++index) {
      narrow(step.outputs[index], step.task.outputs[index]);
    }
  }
}

}  // namespace lamina
