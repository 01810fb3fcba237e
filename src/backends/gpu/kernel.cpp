#include "backends/gpu/kernel.h"

#include "backends/gpu/kernels/kernels.h"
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
  for (const size_t index : {kData, kWeights, kResidual}) {
    if (task.input(index) != nullptr) to_pixels(task.inputs[index]->view);
  }
  to_pixels(task.outputs[0]);
  return task;
}

// A strided convolution of a few channels fills its vectors better as an unstrided one of blocks
// of pixels: 7x7 by 2 over 3 channels becomes 4x4 over 12.
Pair block_of(const Convolution& convolution) {
  const Window window = convolution.window();
  const bool suits = convolution.groups() == 1 && window.dilations == Pair{1, 1} &&
                     convolution.input(kData).shape[1] <= kMaxPlanarChannels &&
                     window.kernel[0] >= window.strides[0] && window.kernel[1] >= window.strides[1];
  return suits ? window.strides : Pair{1, 1};
}

void set_window(Op& op, const Window& window) {
  auto* conv = std::get_if<Conv>(&op);
  (conv != nullptr ? conv->window : std::get<SplitConv>(op).window) = window;
}

Source generate_copy(const View& from, const View& to) {
  return generate({Copy{}, {Operand{from}}, {to}}, true);
}

}  // namespace

GpuKernel::GpuKernel(Task task, DType storage)
    : task_(std::move(task)), on_host_(!has_kernel(task_)) {
  info_.name = on_host_ ? "on the CPU, with copies" : is_linear(task_.op) ? "direct" : "generated";
  for (const std::optional<Operand>& input : task_.inputs) {
    if (!input || !input->constant) continue;
    info_.weight_bytes +=
        input->view.size() * size_of(is_linear(task_.op) ? storage : input->view.dtype);
  }
}

void GpuKernel::load(const Workshop& workshop, const Step& step) {
  const bool aligned = std::all_of(step.inputs.begin(), step.inputs.end(), is_aligned) &&
                       std::all_of(step.outputs.begin(), step.outputs.end(), is_aligned);
  constants_.resize(std::max<size_t>(task_.inputs.size(), kBias + 1));
  for (size_t index = 0; index < task_.inputs.size(); ++index) {
    const Operand* input = task_.input(index);
    if (input == nullptr || !input->constant) continue;
    on_host_ ? void(input->constant->data()) : keep(workshop.device, index, *input->constant);
  }
  if (on_host_) return;
  const Task task = as_convolution(task_);
  if (!is_linear(task.op) || !constants_[kWeights] || (task.input(kBias) && !constants_[kBias])) {
    return load_plain(workshop, task, aligned);
  }
  const Location& output = step.outputs[0];
  const bool in_place = task.input(kResidual) != nullptr &&
                        step.inputs[kResidual].space == output.space &&
                        step.inputs[kResidual].offset == output.offset;
  load_convolution(workshop, {task, aligned, in_place}, is_aligned(step.inputs[kData]));
}

void GpuKernel::load_plain(const Workshop& workshop, const Task& task, bool aligned) {
  launch_ = workshop.device.compile(generate(task, aligned));
}

void GpuKernel::load_convolution(const Workshop& workshop, Convolution convolution,
                                 bool data_aligned) {
  Device& device = workshop.device;
  Task& task = convolution.task;
  task.inputs.resize(constants_.size());
  const View data = convolution.input(kData);
  const View weights = convolution.input(kWeights);
  const auto [filters, depth] = std::pair(weights.shape[0], weights.shape[1]);

  const TensorType bias{DType::f32, {filters}};
  if (!constants_[kBias]) keep(device, kBias, Tensor::zeros(bias));
  task.inputs[kBias] = {dense_view({workshop.storage, bias.shape})};
  convert(device, kBias, generate_copy(dense_view(bias), convolution.input(kBias)),
          convolution.input(kBias));

  if (convolution.groups() > 1 && depth == 1) {  // depthwise: a tap's weights lie side by side
    const View taps{{workshop.storage, weights.shape}, {1, 1, weights.shape[3] * filters, filters}};
    task.inputs[kWeights] = {taps};
    convert(device, kWeights, generate_copy(weights, taps), taps);
    return load_plain(workshop, task, convolution.aligned);
  }

  const int64_t vector = convolution.groups() > 1 ? 1 : kVectorBytes / size_of(workshop.storage);
  const Pair block = block_of(convolution);
  const int64_t channels = round_up(depth * block[0] * block[1], vector);
  const Pair taps{ceil_div(weights.shape[2], block[0]), ceil_div(weights.shape[3], block[1])};
  task.inputs[kWeights] = {packed_pixels(workshop.storage, {filters, channels, taps[0], taps[1]})};
  convert(device, kWeights, generate_blocks(weights, convolution.input(kWeights), block, {}),
          convolution.input(kWeights));

  const int64_t pitch = row_pitch(data, 1);
  if (block != Pair{1, 1} || channels != depth || pitch == 0 || pitch % vector != 0 ||
      !data_aligned || data.dtype != workshop.storage) {
    Shape shape{data.shape[0], channels * convolution.groups(), data.shape[2], data.shape[3]};
    Pair margin{};
    if (block != Pair{1, 1}) {
      margin = convolution.window().pad_begin;
      set_window(task.op, {taps});
      for (const int axis : {0, 1})
        shape[2 + axis] = task.outputs[0].shape[2 + axis] + taps[axis] - 1;
    }
    task.inputs[kData] = {packed_pixels(workshop.storage, shape)};
    stage_ = device.compile(generate_blocks(data, convolution.input(kData), block, margin));
    staged_bytes_ = round_up(convolution.input(kData).byte_size(), kArenaAlignment);
  }

  const Routine routine = workshop.tuner.best(convolution);
  launch_ = routine.launch;
  info_.name = (stage_ ? "staged " : "") + routine.name;
  info_.gain = routine.gain;
  info_.scratch_bytes = staged_bytes_ + routine.scratch_bytes;
}

void GpuKernel::keep(Device& device, size_t index, const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.byte_size());  // a deferred tensor stays so
  tensor.read_bytes(0, bytes);
  constants_[index] = device.allocate(bytes.size());
  const std::unique_ptr<Queue> queue = device.make_queue();
  queue->upload({constants_[index].get()}, bytes.data(), bytes.size());
  queue->finish();
}

void GpuKernel::convert(Device& device, size_t index, const Source& conversion,
                        const View& result) {
  Memory converted = device.allocate(result.byte_size());
  const std::unique_ptr<Queue> queue = device.make_queue();
  device.compile(conversion)(
      *queue, std::array<Address, 2>{{{constants_[index].get()}, {converted.get()}}});
  queue->finish();
  constants_[index] = std::move(converted);
}

void GpuKernel::enqueue(Queue& queue, const Addresses& operands) const {
  if (on_host_) return run_on_host(task_, queue, operands.inputs, operands.outputs);
  std::vector<Address> arguments;
  for (size_t index = 0; index < constants_.size(); ++index) {
    if (constants_[index]) {
      arguments.push_back({constants_[index].get()});
    } else if (task_.input(index) != nullptr) {
      arguments.push_back(operands.inputs[index]);
    }
  }
  if (stage_) {
    stage_(queue, std::array{arguments[kData], operands.scratch});
    arguments[kData] = operands.scratch;
  }
  arguments.insert(arguments.end(), operands.outputs.begin(), operands.outputs.end());
  arguments.push_back(operands.scratch + staged_bytes_);
  launch_(queue, arguments);
}

}  // namespace lamina::gpu
