#include "backends/cpu/conv/problem.h"

#include <algorithm>

#include "backends/cpu/ops/copy_matrix.h"
#include "core/math.h"
#include "graph/ops/clamp.h"

namespace lamina::cpu {
namespace {

void describe_pictures(const Task& task, const Window& window, ConvProblem& problem) {
  const Shape& input = task.input(kData)->view.shape;
  const Shape& output = task.outputs.front().shape;
  problem.batch = input[0];
  problem.input_size = {input[2], input[3]};
  problem.output_size = {output[2], output[3]};
  problem.window = window;
}

ConvProblem::FilterReader constant_filters(const Tensor& weights, int64_t size) {
  return [=](int64_t first, int64_t count, float* out, int64_t pitch) {
    std::vector<float> filters(count * size);
    if (weights.dtype() == DType::i8) {
      std::vector<int8_t> integers(filters.size());
      weights.read(first * size, std::span(integers));
      std::copy(integers.begin(), integers.end(), filters.begin());
    } else {
      weights.read(first * size, std::span(filters));
    }
    matrix_copier(DType::f32)(filters.data(), {1, size}, out, {pitch, 1}, size, count);
  };
}

}  // namespace

std::optional<ConvProblem> ConvProblem::of(const Task& task) {
  const std::optional<Tensor>& weights = task.input(kWeights)->constant;
  const Operand* bias = task.input(kBias);
  const Operand* residual = task.input(kResidual);
  if (residual && residual->constant) return {};

  ConvProblem problem;
  const View& input = task.input(kData)->view;
  int axis = 1;
  std::vector<Activation> activations;
  if (const auto* conv = std::get_if<Conv>(&task.op)) {
    describe_pictures(task, conv->window, problem);
    problem.groups = conv->groups;
    activations = {conv->activation};
  } else if (const auto* integer = std::get_if<QuantizedConv>(&task.op)) {
    if (integer->output && !at_most_clamps(integer->activation)) return {};
    describe_pictures(task, integer->window, problem);
    problem.groups = integer->groups;
    problem.quantized = {*integer, task.input(kWeightScales)->constant.value(),
                         residual && residual->view.dtype == DType::u8};
    activations = {integer->activation};
  } else if (const auto* split = std::get_if<SplitConv>(&task.op)) {
    describe_pictures(task, split->window, problem);
    for (const SplitConv::Part& part : split->parts) activations.push_back(part.activation);
  } else {
    axis = input.rank() - 1;
    problem.batch = input.size() / input.shape[axis];
    activations = {std::get<Dense>(task.op).activation};
  }
  problem.channels = input.shape[axis];
  problem.input_pitch = row_pitch(input, axis);
  for (size_t index = 0; index < activations.size(); ++index) {
    const View& output = task.outputs[index];
    problem.parts.push_back({output.shape[axis], row_pitch(output, axis), activations[index]});
  }
  if (residual) problem.residual_pitch = row_pitch(residual->view, axis);
  if (bias) problem.bias = bias->constant;
  if (weights) problem.read_filters = constant_filters(*weights, problem.filter_size());
  problem.packs_each_run = !weights || (bias && !bias->constant);
  return problem;
}

int64_t ConvProblem::filters() const {
  int64_t total = 0;
  for (const Part& part : parts) total += part.channels;
  return total;
}

double ConvProblem::multiply_adds() const {
  return static_cast<double>(pixels() * filters()) * static_cast<double>(filter_size());
}

int64_t ConvProblem::count_tiles(int axis, int64_t tile) const {
  const int64_t step = window.dilations[axis];
  const int64_t size = output_size[axis];
  return size / (tile * step) * step + std::min(step, size % (tile * step));
}

void clear_filters(float* out, int64_t pitch, int64_t size, int64_t count) {
  static constexpr float kZero = 0;
  matrix_copier(DType::f32)(&kZero, {0, 0}, out, {pitch, 1}, size, count);
}

ConvProblem merge_groups(const ConvProblem& problem, int64_t lanes) {
  const int64_t group_filters = problem.filters() / problem.groups;
  const int64_t size = problem.filter_size();
  // Work for each original group: whole vectors of filters, and a fixed cost for each vector.
  const auto cost = [&](int64_t factor) {
    constexpr int64_t kVectorOverhead = 16;
    return static_cast<double>(ceil_div(factor * group_filters, lanes) *
                               (factor * size + kVectorOverhead)) /
           static_cast<double>(factor);
  };
  int64_t factor = 1;
  for (int64_t candidate = 2; candidate <= lanes; ++candidate) {
    if (problem.groups % candidate == 0 && cost(candidate) < cost(factor)) factor = candidate;
  }
  if (factor == 1) return problem;

  ConvProblem merged = problem;
  merged.groups /= factor;
  merged.read_filters = [=, read = problem.read_filters](int64_t first, int64_t count, float* out,
                                                         int64_t pitch) {
    clear_filters(out, pitch, factor * size, count);
    for (int64_t index = 0; index < count;) {
      const int64_t filter = first + index;
      const int64_t run = std::min(count - index, group_filters - filter % group_filters);
      read(filter, run, out + filter / group_filters % factor * size * pitch + index, pitch);
      index += run;
    }
  };
  return merged;
}

}  // namespace lamina::cpu
