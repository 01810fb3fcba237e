#include "backends/cpu/conv/repacking.h"

#include <mutex>

#include "backends/constants.h"
#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/ops/copy_matrix.h"
#include "core/math.h"

namespace lamina::cpu {
namespace {

// A FilterReader's work, in as few matrix copies as the strides allow.
void read_strided(const View& view, const float* data, int64_t count, float* out, int64_t pitch) {
  const CopyMatrix copy = matrix_copier(DType::f32);
  const int64_t channels = view.shape[1];
  const int64_t filter_step = view.strides[0];
  const int64_t channel_step = view.strides[1];
  const int64_t height = view.rank() == 4 ? view.shape[2] : 1;
  const int64_t width = view.rank() == 4 ? view.shape[3] : 1;
  const int64_t taps = height * width;
  if (taps == 1) return copy(data, {channel_step, filter_step}, out, {pitch, 1}, channels, count);

  const int64_t tap_step = view.strides[width > 1 ? 3 : 2];
  const bool even = height == 1 || view.strides[2] == width * tap_step;
  if (even && tap_step == 1 && channel_step == taps) {
    copy(data, {1, filter_step}, out, {pitch, 1}, channels * taps, count);
  } else if (even && std::abs(tap_step) == 1 && filter_step != 1) {
    const int64_t lowest = tap_step > 0 ? 0 : taps - 1;  // the tap that comes first in memory
    for (int64_t channel = 0; channel < channels; ++channel) {
      // The runs are too short, and too far apart, for the hardware to fetch ahead.
      constexpr int64_t kAhead = 8;
      const float* later = data + std::min(channel + kAhead, channels - 1) * channel_step - lowest;
      for (int64_t i = 0; filter_step == taps && i < count * taps + kMaxLanes; i += kMaxLanes) {
        __builtin_prefetch(later + i);
      }
      copy(data + channel * channel_step - lowest, {1, filter_step},
           out + (channel * taps + lowest) * pitch, {tap_step * pitch, 1}, taps, count);
    }
  } else {
    for (int64_t tap = 0; tap < taps; ++tap) {
      copy(data + tap / width * view.strides[2] + tap % width * view.strides[3],
           {channel_step, filter_step}, out + tap * pitch, {taps * pitch, 1}, channels, count);
    }
  }
}

class RepackingConv final : public HostKernel {
 public:
  RepackingConv(Task task, ConvProblem problem, const MakeConv& make) : task_(std::move(task)) {
    if (const Operand* weights = task_.input(kWeights); !weights->constant) {
      problem.read_filters = [this, &view = weights->view](int64_t first, int64_t count, float* out,
                                                           int64_t pitch) {
        read_strided(view, buffers_->input(kWeights) + first * view.strides[0], count, out, pitch);
      };
    }
    if (const Operand* bias = task_.input(kBias); bias != nullptr && !bias->constant) {
      const int64_t step = bias->view.strides[0];
      problem.bias =
          Tensor::deferred(bias->view, [this, step](int64_t first, std::span<std::byte> out) {
            matrix_copier(DType::f32)(buffers_->input(kBias) + first * step, {0, step}, out.data(),
                                      {0, 1}, 1, std::ssize(out) / int64_t{sizeof(float)});
          });
    }
    kernel_ = make(problem);
    packed_bytes_ = round_up(static_cast<int64_t>(kernel_->info().weight_bytes), 64);
  }

  KernelInfo info() const override {
    const std::lock_guard lock(running_);
    KernelInfo info = kernel_->info();
    info.scratch_bytes += packed_bytes_ + 64;  // with room to align them
    info.weight_bytes = constant_bytes(task_);
    return info;
  }

  void load() override { hold_constants(task_); }

  void run(const Buffers& buffers) const override {
    const std::lock_guard lock(running_);
    buffers_ = &buffers;
    Buffers rest = buffers;
    rest.scratch_bytes = (buffers.scratch_bytes - packed_bytes_) / 64 * 64;
    auto* storage = reinterpret_cast<float*>(buffers.scratch + rest.scratch_bytes);
    kernel_->pack({std::shared_ptr<float>(), storage});
    kernel_->run(rest);
  }

 private:
  Task task_;
  std::unique_ptr<PackedKernel> kernel_;
  size_t packed_bytes_;
  mutable std::mutex running_;  // the kernel holds one run's weights at a time
  mutable const Buffers* buffers_ = nullptr;
};

}  // namespace

std::unique_ptr<HostKernel> make_repacking(const Task& task, ConvProblem problem,
                                           const MakeConv& make) {
  return std::make_unique<RepackingConv>(task, std::move(problem), make);
}

}  // namespace lamina::cpu
