#include "backends/gpu/on_host.h"

#include "backends/gpu/dependencies.h"
#include "backends/reference/evaluate.h"
#include "backends/reference/strided.h"

namespace lamina::gpu {
namespace {

// A copy of all the bytes that a view reaches.
struct Mirror {
  Mirror(Queue& queue, const View& view, Address first) {
    const Region region = region_of(view, first.offset, false);
    start = {first.memory, static_cast<size_t>(region.begin)};
    bytes.resize(region.end - region.begin);
    first_element = bytes.data() + (first.offset - start.offset);
    queue.download(bytes.data(), start, bytes.size());
    queue.finish();
  }

  Address start;
  std::vector<std::byte> bytes;
  std::byte* first_element;
};

Tensor cast(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : reference::evaluate(Cast{dtype}, {tensor})[0];
}

}  // namespace

void run_on_host(const Task& task, Queue& queue, std::span<const Address> inputs,
                 std::span<const Address> outputs) {
  std::vector<std::optional<Tensor>> tensors(task.inputs.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Operand* input = task.input(index);
    if (input == nullptr) continue;
    const View& view = input->view;
    const Tensor tensor =
        input->constant ? *input->constant
                        : reference::gather(view, Mirror(queue, view, inputs[index]).first_element);
    const bool narrow = view.dtype == DType::f16 || view.dtype == DType::bf16;
    tensors[index] = narrow ? cast(tensor, DType::f32) : tensor;
  }
  const std::vector<Tensor> results = reference::evaluate(task.op, tensors);
  for (size_t index = 0; index < results.size(); ++index) {
    const View& view = task.outputs[index];
    const Mirror mirror(queue, view, outputs[index]);
    reference::scatter(cast(results[index], view.dtype), view, mirror.first_element);
    queue.upload(mirror.start, mirror.bytes.data(), mirror.bytes.size());
    queue.finish();
  }
}

}  // namespace lamina::gpu
