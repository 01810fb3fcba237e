#include "runtime/side_by_side.h"

#include <algorithm>

namespace lamina {
namespace {

constexpr size_t kReach = 10;  // how far ahead a step may be fetched from

bool share_a_buffer(const std::vector<Address>& some, const std::vector<Address>& others) {
  return std::find_first_of(some.begin(), some.end(), others.begin(), others.end(),
                            [](const Address& a, const Address& b) {
                              return a.buffer != kNoBuffer && a.buffer == b.buffer;
                            }) != some.end();
}

// Two steps that only write one buffer write different parts of a concatenation.
bool must_follow(const ProgramStep& later, const ProgramStep& earlier) {
  return share_a_buffer(later.inputs, earlier.outputs) ||
         share_a_buffer(later.outputs, earlier.inputs);
}

// The step at `first`, and those soon after it that could run at its time.
std::vector<size_t> ready_steps(const std::vector<ProgramStep>& steps, size_t first) {
  std::vector<size_t> ready;
  for (size_t index = first; index < std::min(steps.size(), first + kReach); ++index) {
    const auto blocks = [&](const ProgramStep& step) { return must_follow(steps[index], step); };
    if (std::none_of(&steps[first], &steps[index], blocks)) ready.push_back(index);
  }
  return ready;
}

}  // namespace

std::vector<Step> put_side_by_side(Program& program, Backend& backend) {
  std::vector<ProgramStep>& steps = program.steps;
  std::vector<Step> placed;
  while (placed.size() < steps.size()) {
    const size_t first = placed.size();
    const std::vector<size_t> ready = ready_steps(steps, first);
    std::vector<const Task*> tasks;
    tasks.reserve(ready.size());
    for (const size_t index : ready) tasks.push_back(&steps[index].task);
    auto kernels = backend.prepare_side_by_side(tasks);
    placed.push_back({.kernel = std::move(kernels.front())});
    for (size_t i = 1; i < ready.size(); ++i) {
      if (!kernels[i]) continue;
      std::rotate(&steps[placed.size()], &steps[ready[i]], &steps[ready[i]] + 1);
      placed.push_back({.kernel = std::move(kernels[i]), .beside_previous = true});
    }
  }
  set_lifetimes(program);
  return placed;
}

}  // namespace lamina
