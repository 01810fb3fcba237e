#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/view.h"
#include "graph/op.h"

// The seam between the runtime and a device. The runtime lays tensors out, asks for a kernel for
// each node, and plans one arena. The back end then loads that schedule and runs it.
namespace lamina {

// An input of a task. The kernel keeps a constant itself, in whatever form suits it; its view is
// dense, and it has no location at run time.
struct Operand {
  View view;
  std::optional<Tensor> constant;
};

// One node with its layout settled. Every back end may rely on these rules:
//  - Conv, SplitConv, Pool, Lrn, Resize: data, residual and outputs are channels-last, with any
//    pitch (row_pitch(view, 1) != 0). The data of an ungrouped convolution with at most
//    kMaxPlanarChannels channels may instead be dense NCHW, as a network's input is.
//  - QuantizedConv is as Conv in every rule here, and QuantizedPool, RoiPool and RoiAlign as
//    Pool.
//  - Moments, Normalize, NormalizeSums, NormalizeGradient, PoolGradient, LrnGradient,
//    WeightGradient: x, dy, the residual, y and dx are never constant, and are channels-last as
//    above, whatever their rank. What has one value a channel is dense, as are weights' gradients.
//  - ConvTranspose and BatchNorm never come, nor does a Dropout without its seed.
//  - Dense: as Conv, with rows along the last axis.
//  - Weights of Conv and Dense that are not constant have any strides.
//  - Any other op takes and gives any strides. An input's strides may be zero or negative.
//  - Reshape, Transpose, Slice, Broadcast and Concat never come: they are views, or Copy tasks.
//  - No output is empty, and the data of the ops named first is never constant.
//  - An output overlaps no input, unless it has the very view and location of an input of Unary,
//    Binary, Affine or ActivationGradient, or of the residual of Conv or Dense, or of x or input 3
//    of Normalize or NormalizeGradient.
struct Task {
  Op op;
  std::vector<std::optional<Operand>> inputs;
  std::vector<View> outputs;

  const Operand* input(size_t index) const {
    return index < inputs.size() && inputs[index] ? &*inputs[index] : nullptr;
  }
};

inline constexpr int64_t kMaxPlanarChannels = 4;

struct KernelInfo {
  std::string name;  // the algorithm and its tile, such as "winograd 4x4,3x3 mixed"
  size_t scratch_bytes = 0;
  size_t weight_bytes = 0;  // as the kernel stores them
  // How many nominal FLOPs the algorithm gets from one FLOP of the multiply-add units. Its
  // compute ceiling is this times the device's peak. Where it depends on the data, it is that of
  // the latest run.
  double gain = 1;
  // The scratch is one equal share for each thread. All such kernels get the same area, so that a
  // thread's share stays in its own cache from one step to the next.
  bool per_thread_scratch = false;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual KernelInfo info() const = 0;
};

struct Location {
  enum class Space : uint8_t { none, arena, input, output };
  Space space = Space::none;  // none for an absent or constant operand
  int32_t port = 0;           // which input or output of the model
  size_t offset = 0;          // bytes to the view's first element
};

struct Step {
  std::string name;
  std::unique_ptr<Kernel> kernel;
  std::vector<Location> inputs;
  std::vector<Location> outputs;
  size_t scratch_offset = 0;     // in the arena
  size_t scratch_bytes = 0;      // at least what the kernel asked for
  bool beside_previous = false;  // they came from one call of prepare_side_by_side
};

// Every arena buffer and scratch area starts on a multiple of this.
inline constexpr size_t kArenaAlignment = 256;

struct Schedule {
  std::vector<Step> steps;
  size_t arena_bytes = 0;
  std::vector<TensorType> inputs;  // dense, in the caller's memory
  std::vector<TensorType> outputs;
};

// What a plan must allow for on a device.
struct Traits {
  DType activations =
      DType::f32;   // how the arena stores float32; the model's ports stay as they are
  int overlap = 0;  // how far apart two steps may be and still run at once
  // Whether its memory is not the caller's. `step_ms` then has the inputs' copy before the steps,
  // and after them the outputs' copy and the time in which the device did none of these.
  bool remote = false;
  bool integer_products = false;  // whether it has the ops of graph/ops/quantized.h
};

// A kernel, or a copy, that a step started on a GPU.
struct DeviceKernel {
  std::string name;
  double time_ms = 0;
};

// Owns one arena, so it serves one run at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  // Allocates nothing. `step_ms` is empty, or receives the time of each step.
  virtual void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                   std::span<double> step_ms) = 0;

  // Runs, and tells of steps as they end. A device that cannot tell of each tells of none.
  virtual void run_observed(std::span<const std::byte* const> inputs,
                            std::span<std::byte* const> outputs,
                            const std::function<void(size_t step)>& /*ended*/) {
    run(inputs, outputs, {});
  }

  // On a remote device, runs again on the inputs that are there, and gives the time without copies.
  virtual std::optional<double> replay_ms() { return std::nullopt; }

  // Likewise, and gives what each step started. Empty if the device's driver cannot tell.
  virtual std::vector<std::vector<DeviceKernel>> trace() { return {}; }
};

struct DeviceInfo {
  std::string name;             // as --device takes it
  std::string description;      // the processor's name
  std::string instruction_set;  // the one in use
  int threads = 0;
  std::vector<std::pair<std::string, std::string>> libraries;  // name and version
};

// Measured with all of the back end's threads.
struct Ceilings {
  double gflops = 0;  // of float32 multiply-adds
  struct Level {
    std::string name;       // "L2", "L3", "memory"
    size_t capacity_bytes;  // SIZE_MAX for the last
    double gigabytes_per_second;
  };
  std::vector<Level> levels;  // smallest first
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceInfo device() const = 0;
  virtual Traits traits() const { return {}; }
  virtual Ceilings measure_ceilings() = 0;

  // Chooses how to run the task. It reads no large weights, so that `inspect` is quick.
  virtual std::unique_ptr<Kernel> prepare(const Task& task) = 0;

  // Given tasks that need nothing of each other, gives kernels for the first and those others with
  // which it is done sooner side by side. The rest are null, and the first may be.
  virtual std::vector<std::unique_ptr<Kernel>> prepare_side_by_side(
      std::span<const Task* const> tasks) {
    return std::vector<std::unique_ptr<Kernel>>(tasks.size());
  }

  // Packs the kernels' weights. Called once, before any executor is made. It may change a
  // kernel's name and gain, but the kernel then needs no more of the arena than it first asked for.
  virtual void load(Schedule& schedule) = 0;

  // The back end and the schedule must outlive the executor.
  virtual std::unique_ptr<Executor> make_executor(const Schedule& schedule) = 0;
};

struct BackendOptions {
  std::string device = "cpu";  // "reference" runs the plain float64 loops
  std::string precision = "f32";
  int threads = 0;           // 0 follows the affinity mask and the cgroup quota
  bool direct_only = false;  // turns the reduced-multiplication algorithms off
};

std::shared_ptr<Backend> open_backend(const BackendOptions& options);

// The devices that open_backend would accept on this machine.
std::vector<DeviceInfo> list_devices();

}  // namespace lamina
