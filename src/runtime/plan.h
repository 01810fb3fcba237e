#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "graph/graph.h"

namespace lamina {

struct PlanOptions {
  bool fuse = true;  // without it, no step does the work of two source layers
};

// Memory that is needed from the step that first writes it until `last_step`.
struct Allocation {
  size_t bytes = 0;
  size_t last_step = 0;
  std::optional<size_t> offset;  // in the arena; absent for an output of the model
};

// What a step does and costs, for reports.
struct StepInfo {
  std::string name;  // of its first source layer
  std::string type;  // likewise; "Copy" for a step that only changes layout
  std::vector<LayerId> layers;
  std::vector<Shape> shapes;  // of the outputs
  KernelInfo kernel;
  int64_t flops = 0;
  size_t traffic_bytes = 0;     // inputs, outputs and stored weights, each counted once
  size_t allocated_bytes = 0;   // arena and output memory that this step is the first to write
  size_t in_use_bytes = 0;      // activations still needed after the step
  size_t peak_bytes = 0;        // activations and scratch during the step
  bool is_overhead = false;     // a copy to or from the device, or its idle time
  std::vector<size_t> sources;  // the steps whose outputs it reads
  std::vector<Allocation> allocations;
};

// A graph compiled for one device and one set of input shapes. Safe to run from several threads.
class Plan {
 public:
  // Runs the passes, chooses kernels and plans memory. Weights are not touched until `load`.
  Plan(Graph graph, std::shared_ptr<Backend> backend, const PlanOptions& options = {});
  ~Plan();

  const std::vector<SourceLayer>& layers() const;
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // The outputs as users see them, where a length depends on the data: see graph/counted.h.
  const std::vector<TensorInfo>& results() const;
  std::vector<StepInfo> steps() const;
  size_t arena_bytes() const;  // activations and scratch of one run

  // Packs the weights, if that is not done yet. `run` calls it.
  void load() const;
  bool is_loaded() const;

  // Tensors are in the order of inputs() and results(). `step_ms` is empty or has one entry for
  // each step.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<double> step_ms = {}) const;

  // The same into a tensor for each of outputs(), with no allocation.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
           std::span<double> step_ms = {}) const;

  // The same, calling `finished` once for each output, as soon as no later step touches it.
  void run_observed(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                    const std::function<void(size_t output)>& finished) const;

  // On a device with its own memory, the time of the last run again, without its copies.
  std::optional<double> replay_ms() const;

  // The kernels that each of steps() starts on such a device. Empty if it cannot tell.
  std::vector<std::vector<DeviceKernel>> trace() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina
