#include <numeric>

#include "passes/layout/order.h"
#include "passes/layout/program.h"

namespace lamina {
namespace {

template <class Visit>
void for_each_buffer(ProgramStep& step, Visit visit) {
  for (std::vector<Address>* addresses : {&step.inputs, &step.outputs}) {
    for (Address& address : *addresses) {
      if (address.buffer != kNoBuffer) visit(address.buffer);
    }
  }
}

bool op_may_overwrite(const Op& op, size_t input) {
  if (std::holds_alternative<Conv>(op) || std::holds_alternative<Dense>(op) ||
      std::holds_alternative<QuantizedConv>(op)) {
    return input == kResidual;
  }
  if (std::holds_alternative<Normalize>(op) || std::holds_alternative<NormalizeGradient>(op)) {
    return input == kData || input == kResidual;
  }
  return std::holds_alternative<ActivationGradient>(op) || std::holds_alternative<Unary>(op) ||
         std::holds_alternative<Binary>(op) || std::holds_alternative<Affine>(op);
}

// Whether the step reads `buffer` only at the element that it is about to write.
bool may_overwrite(const ProgramStep& step, BufferId buffer) {
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index].buffer != buffer) continue;
    if (!op_may_overwrite(step.task.op, index) ||
        step.inputs[index].offset != step.outputs[0].offset ||
        !same_layout(step.task.input(index)->view, step.task.outputs[0])) {
      return false;
    }
  }
  return true;
}

BufferId find_dying_input(const Program& program, int now) {
  const ProgramStep& step = program.steps[now];
  const Buffer& output = program.buffers[step.outputs[0].buffer];
  if (output.space != Location::Space::arena || output.first_step != now) return kNoBuffer;
  for (const Address& address : step.inputs) {
    if (address.buffer == kNoBuffer) continue;
    const Buffer& input = program.buffers[address.buffer];
    if (input.space == Location::Space::arena && input.last_step == now &&
        input.bytes == output.bytes && may_overwrite(step, address.buffer)) {
      return address.buffer;
    }
  }
  return kNoBuffer;
}

}  // namespace

void set_lifetimes(Program& program) {
  for (Buffer& buffer : program.buffers) buffer.first_step = buffer.last_step = -1;
  for (int now = 0; now < std::ssize(program.steps); ++now) {
    for_each_buffer(program.steps[now], [&](BufferId id) {
      Buffer& buffer = program.buffers[id];
      if (buffer.first_step < 0) buffer.first_step = now;
      buffer.last_step = now;
    });
  }
}

void reuse_in_place(Program& program) {
  set_lifetimes(program);
  std::vector<BufferId> merged_into(program.buffers.size());
  std::iota(merged_into.begin(), merged_into.end(), 0);
  for (int now = 0; now < std::ssize(program.steps); ++now) {
    ProgramStep& step = program.steps[now];
    for_each_buffer(step, [&](BufferId& id) { id = merged_into[id]; });
    const BufferId dying = find_dying_input(program, now);
    if (dying == kNoBuffer) continue;

    BufferId& output = step.outputs[0].buffer;
    program.buffers[dying].last_step = program.buffers[output].last_step;
    program.buffers[output] = {};
    merged_into[output] = dying;
    output = dying;
    // The strides may still differ on axes of one cell, and kernels are promised the very view.
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      if (step.inputs[index].buffer == dying) step.task.inputs[index]->view = step.task.outputs[0];
    }
  }
}

}  // namespace lamina
