#include "runtime/dataflow.h"

#include <algorithm>
#include <map>

namespace lamina {
namespace {

struct Write {
  size_t step;
  size_t bytes;
};

// The latest writes to a buffer, by offset. It has several if it holds a concatenation.
using Writes = std::map<int64_t, Write>;

// Adds the steps that wrote what is read at `offset`. If that is in place, it forgets them.
void read(Writes& writes, int64_t offset, size_t bytes, bool in_place, std::vector<size_t>& steps) {
  const auto part = writes.find(offset);
  const bool is_one_part = part != writes.end() && part->second.bytes == bytes;
  const auto begin = is_one_part ? part : writes.begin();
  const auto end = is_one_part ? std::next(part) : writes.end();
  for (auto write = begin; write != end; ++write) steps.push_back(write->second.step);
  if (in_place) writes.erase(begin, end);
}

}  // namespace

void add_dataflow(const Program& program, const Schedule& schedule, size_t first,
                  std::vector<StepInfo>& steps) {
  std::vector<Writes> writes(program.buffers.size());
  std::vector<bool> is_allocated(program.buffers.size());
  for (size_t index = 0; index < steps.size(); ++index) {
    const ProgramStep& step = program.steps[index];
    std::vector<size_t>& sources = steps[index].sources;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Address& input = step.inputs[i];
      if (input.buffer == kNoBuffer) continue;
      read(writes[input.buffer], input.offset, step.task.input(i)->view.byte_size(),
           input == step.outputs.front(), sources);
    }
    std::sort(sources.begin(), sources.end());
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());

    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const auto [id, offset] = step.outputs[i];
      if (id == kNoBuffer) continue;
      writes[id][offset] = {first + index, step.task.outputs[i].byte_size()};
      if (is_allocated[id]) continue;
      is_allocated[id] = true;
      const Buffer& buffer = program.buffers[id];
      Allocation allocation{buffer.bytes, first + steps.size() - 1};
      if (buffer.space == Location::Space::arena) {
        allocation.last_step = first + buffer.last_step;
        allocation.offset = schedule.steps[index].outputs[i].offset - offset;
      }
      steps[index].allocations.push_back(allocation);
    }
  }
}

}  // namespace lamina
