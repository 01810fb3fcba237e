#include "backends/gpu/cuda/winograd.h"

#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/kernels/winograd.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu::cuda {
namespace {

// Of a transformed tensor.
size_t bytes_of(const Winograd& plan, int64_t items, int64_t channels) {
  return round_up(plan.points()[0] * plan.points()[1] * items * channels * 4, kArenaAlignment);
}

size_t data_bytes(const Winograd& plan) {
  return bytes_of(plan, plan.tiles(), plan.convolution.input(kWeights).shape[1]);
}

size_t sum_bytes(const Winograd& plan) {
  return bytes_of(plan, plan.tiles(), plan.convolution.input(kWeights).shape[0]);
}

// The plan for the largest even share of the batch whose transforms fit in `bytes`.
std::optional<Winograd> share_within(Winograd plan, size_t bytes) {
  Task& task = plan.convolution.task;
  const int64_t batch = task.outputs[0].shape[0];
  for (int64_t pictures = batch; pictures > 0; --pictures) {
    if (batch % pictures != 0) continue;
    task.outputs[0].shape[0] = task.inputs[kData]->view.shape[0] = pictures;
    if (data_bytes(plan) + sum_bytes(plan) <= bytes) return plan;
  }
  return std::nullopt;
}

// The weights are transformed in each run, which costs little beside a large batch.
std::optional<Routine> build(const Winograd& plan, int64_t batch, Device& device, int rank) {
  const Convolution& convolution = plan.convolution;
  const Shape& weights = convolution.input(kWeights).shape;
  const std::optional<Routine> multiply = batched_product(
      plan.points()[0] * plan.points()[1], plan.tiles(), weights[0], weights[1], rank);
  if (!multiply) return std::nullopt;
  const size_t data_at = bytes_of(plan, weights[0], weights[1]);
  const size_t sums_at = data_at + data_bytes(plan);
  const size_t rest_at = sums_at + sum_bytes(plan);
  const std::array transforms{device.compile(plan.transform_weights()),
                              device.compile(plan.transform_data()),
                              device.compile(plan.transform_sums())};
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    const Address scratch = at.back();
    transforms[0](queue, std::array{at[kWeights], scratch});
    const View& y = convolution.task.outputs[0];
    for (int64_t first = 0; first < batch; first += y.shape[0]) {
      const auto share = [&](size_t index, const View& view) {
        return at[index] + first * view.strides[0] * sizeof(float);
      };
      transforms[1](queue, std::array{share(kData, convolution.input(kData)), scratch + data_at});
      multiply->launch(
          queue, std::array{scratch + data_at, scratch, scratch + sums_at, scratch + rest_at});
      std::vector last{scratch + sums_at, at[kBias], share(at.size() - 2, y)};
      if (convolution.has_residual()) {
        last.insert(last.end() - 1, share(kResidual, convolution.input(kResidual)));
      }
      transforms[2](queue, last);
    }
  };
  const Pair kernel = convolution.window().kernel;
  return Routine{
      fmt::format("winograd {}x{},{}x{}", plan.tile[0], plan.tile[1], kernel[0], kernel[1]), launch,
      rest_at + multiply->scratch_bytes, plan.gain()};
}

}  // namespace

void add_winograd(std::vector<Candidate>& candidates, const Convolution& convolution,
                  Device& device) {
  constexpr int kProductsTried = 3;
  const std::optional<Winograd> whole = Winograd::plan(convolution);
  const std::optional<Winograd> plan = whole ? share_within(*whole, kMaxLibraryScratch / 2) : whole;
  if (!plan) return;
  const int64_t batch = convolution.task.outputs[0].shape[0];
  for (int rank = 0; rank < kProductsTried; ++rank) {
    candidates.push_back({fmt::format("winograd {}", rank),
                          [=, &device] { return build(*plan, batch, device, rank); }});
  }
}

}  // namespace lamina::gpu::cuda
