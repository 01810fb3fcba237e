#include "runtime/plan.h"

#include <unistd.h>

#include <atomic>
#include <exception>

#include "core/error.h"
#include "graph/counted.h"
#include "passes/layout/program.h"
#include "passes/optimize.h"
#include "runtime/dataflow.h"
#include "runtime/locations.h"
#include "runtime/memory_need.h"
#include "runtime/side_by_side.h"
#include "runtime/step_info.h"

namespace lamina {
namespace {

// Weights are read late, so a few bytes of a definition can declare more than the machine holds.
std::unique_ptr<Kernel> prepare(Backend& backend, const Task& task) {
  static const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::optional<Operand>& input : task.inputs) {
    if (!input || !input->constant || input->constant->byte_size() <= memory) continue;
    fail("weights of {} need {:.1f} GB, and the machine has {:.1f} GB",
         to_string(input->constant->shape()),
         static_cast<double>(input->constant->byte_size()) / 1e9,
         static_cast<double>(memory) / 1e9);
  }
  return backend.prepare(task);
}

void add_ports(const Graph& graph, const std::vector<Port>& ports, std::vector<TensorInfo>& infos,
               std::vector<TensorType>& types) {
  for (const Port& port : ports) {
    types.push_back(graph.type(port.value));
    infos.push_back({port.name, types.back().dtype, types.back().shape});
  }
}

void check_tensors(std::string_view role, std::span<const Tensor> tensors,
                   const std::vector<TensorInfo>& ports) {
  if (tensors.size() != ports.size()) {
    fail("{} {} tensors came, expected {}", tensors.size(), role, ports.size());
  }
  for (size_t index = 0; index < ports.size(); ++index) {
    const Tensor& tensor = tensors[index];
    const TensorInfo& port = ports[index];
    if (tensor.dtype() != port.dtype || tensor.shape() != port.shape) {
      fail("{} '{}' is {} {}, expected {} {}", role, port.name, to_string(tensor.dtype()),
           to_string(tensor.shape()), to_string(port.dtype), to_string(port.shape));
    }
  }
}

// Pairs of a step and an output that it is the last to touch, in the order of the steps.
std::vector<std::pair<size_t, size_t>> last_touches(const Schedule& schedule) {
  std::vector<std::pair<size_t, size_t>> touches;
  touches.reserve(schedule.outputs.size());
  for (size_t port = 0; port < schedule.outputs.size(); ++port) touches.emplace_back(0, port);
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    for (const auto* locations : {&schedule.steps[index].inputs, &schedule.steps[index].outputs}) {
      for (const Location& location : *locations) {
        if (location.space == Location::Space::output) touches[location.port].first = index;
      }
    }
  }
  std::sort(touches.begin(), touches.end());
  return touches;
}

// All that one run needs for itself.
struct Runner {
  std::unique_ptr<Executor> executor;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

}  // namespace

struct Plan::State {
  std::shared_ptr<Backend> backend;
  std::vector<SourceLayer> layers;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> results;
  std::vector<Port> output_ports;
  std::vector<StepInfo> steps;      // without what loading may change
  std::vector<StepInfo> overheads;  // the first comes before the steps, and the rest after them
  Schedule schedule;

  std::mutex loading;
  std::atomic<bool> loaded = false;
  std::exception_ptr load_error;  // a half-loaded schedule cannot be loaded again

  std::mutex pooling;
  std::vector<Runner> idle;

  Runner take_runner() {
    {
      const std::lock_guard lock(pooling);
      if (!idle.empty()) {
        Runner runner = std::move(idle.back());
        idle.pop_back();
        return runner;
      }
    }
    return {backend->make_executor(schedule), std::vector<const std::byte*>(inputs.size()),
            std::vector<std::byte*>(outputs.size())};
  }

  void give_back(Runner runner) {
    const std::lock_guard lock(pooling);
    idle.push_back(std::move(runner));
  }

  Runner take_runner(std::span<const Tensor> from, std::span<Tensor> to) {
    Runner runner = take_runner();
    std::transform(from.begin(), from.end(), runner.inputs.begin(),
                   [](const Tensor& tensor) { return tensor.data(); });
    std::transform(to.begin(), to.end(), runner.outputs.begin(),
                   [](Tensor& tensor) { return tensor.mutable_data(); });
    return runner;
  }
};

Plan::Plan(Graph graph, std::shared_ptr<Backend> backend, const PlanOptions& options)
    : state_(std::make_unique<State>()) {
  const Traits traits = backend->traits();
  optimize(graph, options.fuse, traits.integer_products);
  Program program = lay_out(graph);
  if (traits.activations != DType::f32) narrow_activations(program, traits.activations);

  State& state = *state_;
  state.backend = std::move(backend);
  state.layers = std::move(graph.layers);
  add_ports(graph, graph.inputs, state.inputs, state.schedule.inputs);
  add_ports(graph, graph.outputs, state.outputs, state.schedule.outputs);
  state.results = visible_outputs(graph);
  state.output_ports = graph.outputs;
  state.schedule.steps = put_side_by_side(program, *state.backend);
  for (size_t index = 0; index < program.steps.size(); ++index) {
    StepInfo& info = state.steps.emplace_back(describe_step(program.steps[index], state.layers));
    Step& step = state.schedule.steps[index];
    step.name = info.name;
    if (!step.kernel) {
      step.kernel = with_context(fmt::format("layer '{}' ({})", info.name, info.type), [&] {
        return prepare(*state.backend, program.steps[index].task);
      });
    }
    info.kernel = step.kernel->info();
  }
  assign_locations(program, traits.overlap, state.schedule);
  count_memory(program, state.steps);
  add_dataflow(program, state.schedule, traits.remote ? 1 : 0, state.steps);
  if (traits.remote) state.overheads = describe_overheads(state.schedule);
}

Plan::~Plan() = default;

const std::vector<SourceLayer>& Plan::layers() const { return state_->layers; }
const std::vector<TensorInfo>& Plan::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Plan::outputs() const { return state_->outputs; }
const std::vector<TensorInfo>& Plan::results() const { return state_->results; }
size_t Plan::arena_bytes() const { return state_->schedule.arena_bytes; }

std::vector<StepInfo> Plan::steps() const {
  const std::lock_guard lock(state_->loading);
  std::vector<StepInfo> steps = state_->steps;
  for (size_t index = 0; index < steps.size(); ++index) {
    StepInfo& step = steps[index];
    step.peak_bytes -= step.kernel.scratch_bytes;
    step.kernel = state_->schedule.steps[index].kernel->info();
    step.peak_bytes += step.kernel.scratch_bytes;
    step.traffic_bytes += step.kernel.weight_bytes;
  }
  if (const std::vector<StepInfo>& overheads = state_->overheads; !overheads.empty()) {
    steps.insert(steps.begin(), overheads.front());
    steps.insert(steps.end(), overheads.begin() + 1, overheads.end());
  }
  return steps;
}

bool Plan::is_loaded() const { return state_->loaded; }

void Plan::load() const {
  State& state = *state_;
  if (state.loaded) return;
  check_memory(*this);
  const std::lock_guard lock(state.loading);
  if (state.load_error) std::rethrow_exception(state.load_error);
  if (state.loaded) return;
  try {
    state.backend->load(state.schedule);
  } catch (...) {
    state.load_error = std::current_exception();
    throw;
  }
  state.loaded = true;
}

std::vector<Tensor> Plan::run(std::span<const Tensor> inputs, std::span<double> step_ms) const {
  std::vector<Tensor> outputs;
  outputs.reserve(state_->outputs.size());
  for (const TensorType& type : state_->schedule.outputs) {
    outputs.push_back(Tensor::uninitialized(type));
  }
  run(inputs, outputs, step_ms);
  return trim_outputs(state_->output_ports, std::move(outputs));
}

void Plan::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
               std::span<double> step_ms) const {
  check_tensors("input", inputs, state_->inputs);
  check_tensors("output", outputs, state_->outputs);
  const size_t step_count = state_->steps.size() + state_->overheads.size();
  if (!step_ms.empty() && step_ms.size() != step_count) {
    fail("there is room for {} step times, expected {}", step_ms.size(), step_count);
  }
  load();
  Runner runner = state_->take_runner(inputs, outputs);
  runner.executor->run(runner.inputs, runner.outputs, step_ms);
  state_->give_back(std::move(runner));
}

void Plan::run_observed(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                        const std::function<void(size_t output)>& finished) const {
  check_tensors("input", inputs, state_->inputs);
  check_tensors("output", outputs, state_->outputs);
  load();
  const auto touches = last_touches(state_->schedule);
  auto next = touches.begin();
  const auto ended = [&](size_t step) {
    for (; next != touches.end() && next->first <= step; ++next) finished(next->second);
  };
  Runner runner = state_->take_runner(inputs, outputs);
  runner.executor->run_observed(runner.inputs, runner.outputs, ended);
  state_->give_back(std::move(runner));
  ended(SIZE_MAX);
}

std::optional<double> Plan::replay_ms() const {
  load();
  Runner runner = state_->take_runner();
  const std::optional<double> ms = runner.executor->replay_ms();
  state_->give_back(std::move(runner));
  return ms;
}

std::vector<std::vector<DeviceKernel>> Plan::trace() const {
  load();
  Runner runner = state_->take_runner();
  std::vector<std::vector<DeviceKernel>> kernels = runner.executor->trace();
  state_->give_back(std::move(runner));
  if (kernels.empty()) return kernels;
  kernels.emplace(kernels.begin());  // for the inputs' copy
  kernels.resize(state_->steps.size() + state_->overheads.size());
  return kernels;
}

}  // namespace lamina
