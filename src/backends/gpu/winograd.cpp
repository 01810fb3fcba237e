#include "backends/gpu/winograd.h"

#include "backends/gpu/kernels/winograd.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

size_t room_for(const View& view) { return round_up(view.byte_size(), kArenaAlignment); }

// The plan for the largest even share of the batch whose transforms fit in `bytes`.
std::optional<Winograd> share_within(Winograd plan, size_t bytes) {
  Task& task = plan.convolution.task;
  const int64_t batch = task.outputs[0].shape[0];
  for (int64_t pictures = batch; pictures > 0; --pictures) {
    if (batch % pictures != 0) continue;
    task.outputs[0].shape[0] = task.inputs[kData]->view.shape[0] = pictures;
    const Convolution product = plan.product();
    if (room_for(product.input(kData)) + room_for(product.task.outputs[0]) <= bytes) return plan;
  }
  return std::nullopt;
}

Routine around(const Routine& multiply, const Winograd& plan, int64_t batch, Device& device) {
  const Convolution& convolution = plan.convolution;
  const Convolution product = plan.product();
  const size_t sums_at = room_for(product.input(kData));
  const size_t rest_at = sums_at + room_for(product.task.outputs[0]);
  const Launch transform_data = device.compile(plan.transform_data());
  const Launch transform_sums = device.compile(plan.transform_sums());
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    const Address scratch = at.back();
    const View& y = convolution.task.outputs[0];
    for (int64_t first = 0; first < batch; first += y.shape[0]) {
      const auto share = [&](size_t index, const View& view) {
        return at[index] + first * view.strides[0] * sizeof(float);
      };
      transform_data(queue, std::array{share(kData, convolution.input(kData)), scratch});
      multiply.launch(queue,
                      std::array{scratch, at[kWeights], scratch + sums_at, scratch + rest_at});
      std::vector last{scratch + sums_at, at[kBias], share(at.size() - 2, y)};
      if (convolution.has_residual()) {
        last.insert(last.end() - 1, share(kResidual, convolution.input(kResidual)));
      }
      transform_sums(queue, last);
    }
  };
  const Pair kernel = convolution.window().kernel;
  std::vector<Conversion> packing{
      {device.compile(plan.transform_weights()), product.input(kWeights).byte_size()}};
  packing.insert(packing.end(), multiply.packing.begin(), multiply.packing.end());
  return {fmt::format("winograd {}x{},{}x{}", plan.tile[0], plan.tile[1], kernel[0], kernel[1]),
          launch, rest_at + multiply.scratch_bytes, plan.gain(), packing};
}

}  // namespace

void add_winograd(std::vector<Candidate>& candidates, const Convolution& convolution,
                  Device& device, const Products& products) {
  const std::optional<Winograd> whole = Winograd::plan(convolution);
  const std::optional<Winograd> plan = whole ? share_within(*whole, kMaxScratch / 2) : whole;
  if (!plan) return;
  const int64_t batch = convolution.task.outputs[0].shape[0];
  for (const Candidate& product : products(plan->product())) {
    candidates.push_back({"winograd, " + product.id, [=, &device]() -> std::optional<Routine> {
                            const std::optional<Routine> multiply = product.build();
                            if (!multiply) return std::nullopt;
                            return around(*multiply, *plan, batch, device);
                          }});
  }
}

}  // namespace lamina::gpu
