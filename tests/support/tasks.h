#pragma once

#include <fmt/ranges.h>

#include <cstring>

#include "backends/reference/evaluate.h"
#include "backends/reference/strided.h"
#include "core/math.h"
#include "support/testing.h"

// Runs one task on any back end, through the seam alone.
namespace lamina::testing {

// A task with its data. Tensors are dense and logical; the views say how the kernel sees them.
//
//   TaskCase test(Conv{});
//   test.input(x, channels_last_view(x.type(), 20)).constant(weights).absent().input(residual);
//   test.output(channels_last_view(test.output_types()[0], 35));
//   EXPECT_LT(relative_error(run_task(*backend, test).outputs[0], test.expected()[0]), 1e-6);
struct TaskCase {
  explicit TaskCase(Op op) : task{std::move(op)} {}

  // Where a stride is zero, the tensor must repeat along that axis.
  TaskCase& input(const Tensor& tensor, View view) { return add(tensor, Operand{std::move(view)}); }
  TaskCase& input(const Tensor& tensor) { return input(tensor, dense_view(tensor.type())); }
  TaskCase& constant(const Tensor& tensor) {
    return add(tensor, Operand{dense_view(tensor.type()), tensor});
  }
  TaskCase& absent() { return add(std::nullopt, std::nullopt); }

  TaskCase& output(View view) {
    task.outputs.push_back(std::move(view));
    return *this;
  }
  // Gives the only output the view and location of an input.
  TaskCase& output_over(size_t input_index) {
    overwritten = input_index;
    return output(task.input(input_index)->view);
  }

  std::vector<TensorType> output_types() const {
    std::vector<std::optional<TensorType>> types(tensors.size());
    for (size_t index = 0; index < types.size(); ++index) {
      if (tensors[index]) types[index] = tensors[index]->type();
    }
    return infer(task.op, Operands(std::move(types)));
  }
  std::vector<Tensor> expected() const { return reference::evaluate(task.op, tensors); }

  Task task;
  std::vector<std::optional<Tensor>> tensors;
  std::optional<size_t> overwritten;
  int64_t misalignment = 0;  // elements by which every operand misses an aligned address

 private:
  TaskCase& add(std::optional<Tensor> tensor, std::optional<Operand> operand) {
    tensors.push_back(std::move(tensor));
    task.inputs.push_back(std::move(operand));
    return *this;
  }
};

struct TaskResult {
  std::vector<Tensor> outputs;  // dense
  KernelInfo kernel;
};

inline std::string describe(const Task& task) {
  std::string text(op_name(task.op));
  const auto add = [&](const View& view) {
    text += fmt::format(" {} {} {}", to_string(view.dtype), to_string(view.shape), view.strides);
  };
  for (const std::optional<Operand>& input : task.inputs) {
    if (input) add(input->view);
  }
  text += " ->";
  add(task.outputs[0]);
  return text;
}

// Each element must be within `tolerance` of its own size plus `floor`. NaN and infinities must be
// the same, and so must every byte if there is no tolerance.
inline ::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected,
                                         double tolerance, double floor) {
  if (std::memcmp(actual.data(), expected.data(), expected.byte_size()) == 0) {
    return ::testing::AssertionSuccess();
  }
  if (tolerance == 0) return ::testing::AssertionFailure() << "the bytes differ";
  const float* got = actual.values<float>().data();
  const float* right = expected.values<float>().data();
  for (int64_t i = 0, size = expected.size(); i < size; ++i) {
    if (got[i] == right[i] || (std::isnan(got[i]) && std::isnan(right[i]))) continue;
    if (!(std::abs(got[i] - right[i]) / (std::abs(right[i]) + floor) <= tolerance)) {
      return ::testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", expected " << right[i];
    }
  }
  return ::testing::AssertionSuccess();
}

// For sums that may cancel: an element's error is measured against itself plus the largest finite
// one.
inline void expect_agreement(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                             double tolerance) {
  for (size_t index = 0; index < expected.size(); ++index) {
    float largest = 1;
    for (const float value : expected[index].values<float>()) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    EXPECT_TRUE(agrees(actual[index], expected[index], tolerance, largest));
  }
}

// A picture of an arena, with guard zones around everything in it. All bits that hold no input are
// set, which is NaN in every floating type.
class ArenaImage {
 public:
  size_t reserve(size_t size) {
    const size_t start = bytes.size();
    bytes.resize(start + round_up(static_cast<int64_t>(size), kArenaAlignment) + kGuard, kFill);
    return start;
  }

  Location place(const View& view, int64_t misalignment) {
    int64_t before = misalignment;
    int64_t after = 1;
    for (int axis = 0; axis < view.rank() && view.size() > 0; ++axis) {
      const int64_t reach = (view.shape[axis] - 1) * view.strides[axis];
      (reach < 0 ? before : after) += std::abs(reach);
    }
    const size_t element = size_of(view.dtype);
    return {Location::Space::arena, 0, reserve((before + after) * element) + before * element};
  }

  static constexpr size_t kGuard = 4 * kArenaAlignment;
  static constexpr std::byte kFill{0xFF};
  std::vector<std::byte> bytes = std::vector<std::byte>(kGuard, kFill);
};

// Runs `step` between a copy of `before` into the arena and a copy of the arena back out.
inline std::vector<std::byte> run_in_arena(Backend& backend, Step step,
                                           const std::vector<std::byte>& before, KernelInfo& info) {
  using Space = Location::Space;
  const TensorType words{DType::f32, {static_cast<int64_t>(before.size() / sizeof(float))}};
  const Task copy{Copy{}, {Operand{dense_view(words)}}, {dense_view(words)}};
  Schedule schedule{{}, before.size(), {words}, {words}};
  schedule.steps.push_back({"in", backend.prepare(copy), {{Space::input}}, {{Space::arena}}});
  schedule.steps.push_back(std::move(step));
  schedule.steps.push_back({"out", backend.prepare(copy), {{Space::arena}}, {{Space::output}}});
  backend.load(schedule);
  std::vector<std::byte> after(before.size());
  backend.make_executor(schedule)->run(std::array{before.data()}, std::array{after.data()}, {});
  info = schedule.steps[1].kernel->info();
  return after;
}

// Fails the current test if the kernel writes anywhere but its outputs' elements and its scratch.
// Whatever it reads outside its inputs, and any output element that it leaves, is NaN.
inline TaskResult run_task(Backend& backend, const TaskCase& test) {
  const Task& task = test.task;
  Step step{std::string(op_name(task.op)), backend.prepare(task)};
  ArenaImage image;
  step.inputs.resize(task.inputs.size());
  for (size_t index = 0; index < task.inputs.size(); ++index) {
    const Operand* input = task.input(index);
    if (input == nullptr || input->constant) continue;
    step.inputs[index] = image.place(input->view, test.misalignment);
    reference::scatter(*test.tensors[index], input->view, &image.bytes[step.inputs[index].offset]);
  }
  for (const View& view : task.outputs) {
    step.outputs.push_back(test.overwritten ? step.inputs[*test.overwritten]
                                            : image.place(view, test.misalignment));
  }
  const size_t scratch_bytes = step.scratch_bytes = step.kernel->info().scratch_bytes;
  const size_t scratch = step.scratch_offset = image.reserve(scratch_bytes);
  const std::vector<Location> outputs = step.outputs;

  TaskResult result;
  const auto after = run_in_arena(backend, std::move(step), image.bytes, result.kernel);

  // With the permitted writes repeated on the image, the two must be the same.
  std::memcpy(&image.bytes[scratch], &after[scratch], scratch_bytes);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const size_t offset = outputs[index].offset;
    result.outputs.push_back(reference::gather(task.outputs[index], &after[offset]));
    reference::scatter(result.outputs.back(), task.outputs[index], &image.bytes[offset]);
  }
  if (std::memcmp(after.data(), image.bytes.data(), after.size()) != 0) {
    const auto stray = std::mismatch(after.begin(), after.end(), image.bytes.begin()).first;
    ADD_FAILURE() << "kernel '" << result.kernel.name << "' wrote at byte " << stray - after.begin()
                  << "; its first output is at " << outputs[0].offset << ", its scratch at "
                  << scratch;
  }
  return result;
}

}  // namespace lamina::testing
