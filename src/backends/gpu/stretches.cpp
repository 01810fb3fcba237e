#include "backends/gpu/stretches.h"

namespace lamina::gpu {
namespace {

// A stretch for each step.
std::vector<Stretch> single_steps(const Schedule& schedule) {
  const size_t count = schedule.steps.size();
  std::vector<size_t> first_read(schedule.inputs.size(), count);
  std::vector<size_t> last_touch(schedule.outputs.size(), 0);
  std::vector<Stretch> steps(std::max<size_t>(count, 1));
  for (size_t index = 0; index < count; ++index) {
    steps[index] = {index, index + 1};
    for (const auto* locations : {&schedule.steps[index].inputs, &schedule.steps[index].outputs}) {
      for (const auto& [space, port, offset] : *locations) {
        if (space == Location::Space::input) first_read[port] = std::min(first_read[port], index);
        if (space == Location::Space::output) last_touch[port] = index;
      }
    }
  }
  for (size_t port = 0; port < first_read.size(); ++port) {
    if (first_read[port] < count) steps[first_read[port]].inputs.push_back(port);
  }
  for (size_t port = 0; port < last_touch.size(); ++port) {
    steps[last_touch[port]].outputs.push_back(port);
  }
  return steps;
}

size_t bytes_of(const std::vector<size_t>& ports, const std::vector<TensorType>& types) {
  size_t bytes = 0;
  for (const size_t port : ports) bytes += types[port].byte_size();
  return bytes;
}

}  // namespace

std::vector<Stretch> cut_into_stretches(const Schedule& schedule, const std::vector<bool>& alone,
                                        size_t bytes) {
  std::vector<Stretch> stretches;
  size_t uploaded = 0;  // by the last stretch
  size_t downloaded = 0;
  for (const Stretch& step : single_steps(schedule)) {
    const size_t index = step.begin;
    if (index == 0 || alone[index] || alone[index - 1] || downloaded >= bytes ||
        (uploaded >= bytes && !step.inputs.empty())) {
      stretches.push_back({index});
      uploaded = downloaded = 0;
    }
    Stretch& last = stretches.back();
    last.end = step.end;
    last.inputs.insert(last.inputs.end(), step.inputs.begin(), step.inputs.end());
    last.outputs.insert(last.outputs.end(), step.outputs.begin(), step.outputs.end());
    uploaded += bytes_of(step.inputs, schedule.inputs);
    downloaded += bytes_of(step.outputs, schedule.outputs);
  }
  return stretches;
}

}  // namespace lamina::gpu
