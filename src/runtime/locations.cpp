#include "runtime/locations.h"

#include <algorithm>

#include "runtime/memory_plan.h"

namespace lamina {

void assign_locations(const Program& program, int overlap, Schedule& schedule) {
  // Steps that reuse memory cannot overlap. Those with more data than this fill a device alone.
  constexpr size_t kMaxOverlappedBytes = size_t{8} << 20;
  std::vector<Lifetime> lifetimes;  // of the buffers, then of the scratch areas
  for (const Buffer& buffer : program.buffers) {
    const bool in_arena = buffer.space == Location::Space::arena && buffer.first_step >= 0;
    int last_step = buffer.last_step;
    // Nothing that a step reads may be reused by one beside it.
    while (last_step + 1 < std::ssize(schedule.steps) &&
           schedule.steps[last_step + 1].beside_previous)
      ++last_step;
    last_step += (buffer.bytes <= kMaxOverlappedBytes ? overlap : 0);
    lifetimes.push_back({in_arena ? buffer.bytes : 0, buffer.first_step, last_step});
  }
  const size_t per_thread = lifetimes.size();
  lifetimes.push_back({0, 0, std::max(static_cast<int>(schedule.steps.size()) - 1, 0)});
  std::vector<size_t> scratch;  // each step's lifetime
  for (int now = 0; now < std::ssize(schedule.steps); ++now) {
    const KernelInfo info = schedule.steps[now].kernel->info();
    scratch.push_back(info.per_thread_scratch ? per_thread : lifetimes.size());
    if (!info.per_thread_scratch) lifetimes.push_back({0, now, now});
    size_t& bytes = lifetimes[scratch.back()].bytes;
    bytes = std::max(bytes, info.scratch_bytes);
  }
  const MemoryPlan memory = plan_memory(lifetimes);
  const auto locate = [&](const Address& address) -> Location {
    if (address.buffer == kNoBuffer) return {};
    const Buffer& buffer = program.buffers[address.buffer];
    return {buffer.space, buffer.port, memory.offsets[address.buffer] + address.offset};
  };
  schedule.arena_bytes = memory.bytes;
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    Step& step = schedule.steps[index];
    for (const Address& input : program.steps[index].inputs) step.inputs.push_back(locate(input));
    for (const Address& out : program.steps[index].outputs) step.outputs.push_back(locate(out));
    step.scratch_offset = memory.offsets[scratch[index]];
    step.scratch_bytes = lifetimes[scratch[index]].bytes;
  }
}

}  // namespace lamina
