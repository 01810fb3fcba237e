#include "passes/layout/program.h"

namespace lamina {

void narrow_activations(Program& program, DType dtype) {
  std::vector<bool> narrowed(program.buffers.size());
  const auto narrow = [&](Address& address, View& view) {
    if (address.buffer == kNoBuffer || view.dtype != DType::f32) return;
    Buffer& buffer = program.buffers[address.buffer];
    if (buffer.space != Location::Space::arena) return;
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
