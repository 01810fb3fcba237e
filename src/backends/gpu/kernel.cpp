#include "backends/gpu/kernel.h"

#include <numeric>
#include <utility>

#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/source.h"
#include "backends/gpu/on_host.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

bool is_linear(const Op& op) {
  return std::holds_alternative<Conv>(op) || std::holds_alternative<SplitConv>(op) ||
         std::holds_alternative<Dense>(op);
}

bool is_aligned(const Location& location) { return location.offset % kVectorBytes == 0; }

View packed_pixels(DType dtype, const Shape& shape) {
  return channels_last_view({dtype, shape}, shape[1]);
}

// A dense layer is a pointwise convolution over a column of pixels.
Task as_convolution(Task task) {
  const auto* dense = std::get_if<Dense>(&task.op);
  if (dense == nullptr) return task;
  task.op = Conv{.activation = dense->activation};
  const auto to_pixels = [](View& view) {
    const int64_t length = view.shape.back();
    view = channels_last_view({view.dtype, {view.size() / length, length, 1, 1}},
                              row_pitch(view, view.rank() - 1));
  };
  for (const size_t index : {kData, kResidual}) {
    if (task.input(index) != nullptr) to_pixels(task.inputs[index]->view);
  }
  to_pixels(task.outputs[0]);
  View& weights = task.inputs[kWeights]->view;
  weights.shape.resize(4, 1);
  weights.strides.resize(4, 1);
  return task;
}

// How a convolution's data and weights are rearranged to fill whole vectors. A strided one of a few
// channels becomes an unstrided one of blocks of pixels: 7x7 by 2 over 3 channels is 4x4 over 12.
struct Blocking {
  Blocking(const Convolution& convolution, DType storage)
      : vector(convolution.groups() > 1 ? 1 : kVectorBytes / size_of(storage)) {
    const Window window = convolution.window();
    const int64_t channels = convolution.input(kData).shape[1];
    if (convolution.groups() == 1 && window.dilations == Pair{1, 1} &&
        channels <= kMaxPlanarChannels && window.kernel[0] >= window.strides[0] &&
        window.kernel[1] >= window.strides[1]) {
      block = window.strides;
    }
    depth = round_up(channels / convolution.groups() * block[0] * block[1], vector);
    taps = {ceil_div(window.kernel[0], block[0]), ceil_div(window.kernel[1], block[1])};
  }

  Shape weights(int64_t filters) const { return {filters, depth, taps[0], taps[1]}; }

  int64_t vector;
  Pair block{1, 1};
  int64_t depth;  // the channels of a group
  Pair taps;
};

void set_window(Op& op, const Window& window) {
  std::visit(
      [&](auto& known) {
        if constexpr (requires { known.window = window; }) known.window = window;
      },
      op);
}

}  // namespace

void GpuKernel::Stages::add(size_t input, const Conversion& conversion) {
  list.push_back({input, conversion.launch, bytes});
  bytes += round_up(conversion.bytes, kArenaAlignment);
}

void GpuKernel::Stages::run(Queue& queue, std::vector<Address>& inputs, Address start) const {
  for (const Stage& stage : list) {
    stage.launch(queue, std::array{inputs[stage.input], start + stage.offset});
    inputs[stage.input] = start + stage.offset;
  }
}

GpuKernel::GpuKernel(Task task, DType storage)
    : task_(std::move(task)),
      on_host_(!has_kernel(task_)),
      constants_(std::max<size_t>(task_.inputs.size(), kBias + 1)),
      constants_bytes_(constants_.size()),
      routine_{on_host_              ? "on the CPU, with copies"
               : is_linear(task_.op) ? "direct"
                                     : "generated"} {
  for (size_t index = 0; index < task_.inputs.size(); ++index) {
    const Operand* input = task_.input(index);
    if (input == nullptr || !input->constant) continue;
    constants_bytes_[index] =
        input->view.size() * size_of(is_linear(task_.op) ? storage : input->view.dtype);
  }
}

KernelInfo GpuKernel::info() const {
  return {
      (staging_.list.empty() ? "" : "staged ") + routine_.name, scratch_bytes() + prepared_bytes(),
      std::accumulate(constants_bytes_.begin(), constants_bytes_.end(), size_t{0}), routine_.gain};
}

void GpuKernel::load(const Workshop& workshop, const Step& step) {
  const bool aligned = std::all_of(step.inputs.begin(), step.inputs.end(), is_aligned) &&
                       std::all_of(step.outputs.begin(), step.outputs.end(), is_aligned);
  for (size_t index = 0; index < task_.inputs.size(); ++index) {
    const Operand* input = task_.input(index);
    if (input == nullptr || !input->constant) continue;
    on_host_ ? void(input->constant->data()) : keep(workshop.device, index, *input->constant);
  }
  if (on_host_) return;
  if (std::holds_alternative<WeightGradient>(task_.op)) {
    load_weight_gradient(workshop, {task_, aligned}, step);
  } else if (is_linear(task_.op)) {
    const Location& output = step.outputs[0];
    const bool in_place = task_.input(kResidual) != nullptr &&
                          step.inputs[kResidual].space == output.space &&
                          step.inputs[kResidual].port == output.port &&
                          step.inputs[kResidual].offset == output.offset;
    load_convolution(workshop, {as_convolution(task_), aligned, in_place}, step);
  } else {
    routine_ = assemble(task_, aligned, workshop.device);
  }
}

void GpuKernel::load_convolution(const Workshop& workshop, Convolution convolution,
                                 const Step& step) {
  Device& device = workshop.device;
  Task& task = convolution.task;
  const View weights = convolution.input(kWeights);
  const int64_t filters = weights.shape[0];
  const View bias = dense_view({workshop.storage, {filters}});
  task.inputs.resize(constants_.size());
  if (task.input(kBias) == nullptr) {
    keep(device, kBias, Tensor::zeros(bias));
    task.inputs[kBias] = {bias};
  }
  convolution.fixed = constants_[kWeights] && constants_[kBias];

  const auto rearrange = [&](size_t index, const View& to, const auto& generate_source) {
    const View from = std::exchange(task.inputs[index], Operand{to})->view;
    if (same_layout(from, to) && (constants_[index] || is_aligned(step.inputs[index]))) return;
    convert(device, index, {device.compile(generate_source(from, to)), to.byte_size()});
  };
  const auto copy = [&](const View& from, const View& to) {
    return generate_copy(from, to, convolution.aligned);
  };
  rearrange(kBias, bias, copy);

  if (convolution.groups() > 1 && weights.shape[1] == 1) {  // a tap's weights lie side by side
    rearrange(kWeights,
              {{workshop.storage, weights.shape}, {1, 1, weights.shape[3] * filters, filters}},
              copy);
    routine_ = {"direct", device.compile(generate(task, convolution.aligned))};
    return;
  }
  const Blocking blocking(convolution, workshop.storage);
  rearrange(kWeights, packed_pixels(workshop.storage, blocking.weights(filters)),
            [&](const View& from, const View& to) {
              return generate_blocks(from, to, blocking.block, {}, memory_order(from));
            });
  stage_data(workshop, convolution, step);
  routine_ = workshop.tuner.best(convolution);
  for (const Conversion& conversion : routine_.packing) convert(device, kWeights, conversion);
}

void GpuKernel::load_weight_gradient(const Workshop& workshop, Convolution convolution,
                                     const Step& step) {
  const View wanted = convolution.task.outputs[0];
  const Blocking blocking(convolution, workshop.storage);
  const View blocks = dense_view({DType::f32, blocking.weights(wanted.shape[0])});
  const bool is_blocked = blocks.shape != wanted.shape;
  if (is_blocked) convolution.task.outputs = {blocks};
  stage_data(workshop, convolution, step);
  routine_ = workshop.tuner.best(convolution);
  if (!is_blocked) return;
  routine_ =
      through_scratch(routine_, blocks.byte_size(),
                      workshop.device.compile(generate_unblocks(blocks, wanted, blocking.block)));
}

void GpuKernel::stage_data(const Workshop& workshop, Convolution& convolution, const Step& step) {
  const Blocking blocking(convolution, workshop.storage);
  const View data = convolution.input(kData);
  const Window window = convolution.window();
  const bool in_blocks = blocking.block != Pair{1, 1};
  Shape shape{data.shape[0], blocking.depth * convolution.groups(), data.shape[2], data.shape[3]};
  const int64_t pitch = row_pitch(data, 1);
  if (!in_blocks && shape == data.shape && pitch != 0 && pitch % blocking.vector == 0 &&
      is_aligned(step.inputs[kData]) && data.dtype == workshop.storage) {
    return;
  }
  if (in_blocks) {
    set_window(convolution.task.op, {blocking.taps});
    for (const int axis : {0, 1}) {
      shape[2 + axis] = window.output_size(axis, data.shape[2 + axis]) + blocking.taps[axis] - 1;
    }
  }
  const View staged = packed_pixels(workshop.storage, shape);
  convolution.task.inputs[kData] = {staged};
  const Source source = generate_blocks(
      data, staged, blocking.block, in_blocks ? window.pad_begin : Pair{}, memory_order(staged));
  staging_.add(kData, {workshop.device.compile(source), staged.byte_size()});
}

void GpuKernel::keep(Device& device, size_t index, const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.byte_size());  // a deferred tensor stays so
  tensor.read_bytes(0, bytes);
  constants_[index] = device.allocate(bytes.size());
  constants_bytes_[index] = bytes.size();
  const std::unique_ptr<Queue> queue = device.make_queue();
  queue->upload({constants_[index].get()}, bytes.data(), bytes.size());
  queue->finish();
}

// A constant is converted now, and any other input in each run.
void GpuKernel::convert(Device& device, size_t index, const Conversion& conversion) {
  if (!constants_[index]) return preparation_.add(index, conversion);
  Memory converted = device.allocate(conversion.bytes);
  const std::unique_ptr<Queue> queue = device.make_queue();
  conversion.launch(*queue, std::array<Address, 2>{{{constants_[index].get()}, {converted.get()}}});
  queue->finish();
  constants_[index] = std::move(converted);
  constants_bytes_[index] = conversion.bytes;
}

void GpuKernel::prepare(Queue& queue, const Addresses& operands) const {
  std::vector<Address> inputs = operands.inputs;
  preparation_.run(queue, inputs, operands.prepared);
}

void GpuKernel::enqueue(Queue& queue, const Addresses& operands) const {
  if (on_host_) return run_on_host(task_, queue, operands.inputs, operands.outputs);
  std::vector<Address> inputs = operands.inputs;
  for (const auto& stage : preparation_.list)
    inputs[stage.input] = operands.prepared + stage.offset;
  staging_.run(queue, inputs, operands.scratch);
  std::vector<Address> arguments;
  for (size_t index = 0; index < constants_.size(); ++index) {
    if (constants_[index]) {
      arguments.push_back({constants_[index].get()});
    } else if (task_.input(index) != nullptr) {
      arguments.push_back(inputs[index]);
    }
  }
  arguments.insert(arguments.end(), operands.outputs.begin(), operands.outputs.end());
  arguments.push_back(operands.scratch + staging_.bytes);
  routine_.launch(queue, arguments);
}

}  // namespace lamina::gpu
