#include "profile/profiler.h"

#include <fmt/chrono.h>

#include <array>
#include <random>

#include "core/clock.h"
#include "profile/machine.h"
#include "profile/rows.h"
#include "profile/scrub.h"
#include "runtime/memory_need.h"

namespace lamina {
namespace {

template <class Body>
double time_ms(const Body& body) {
  const Clock::time_point start = Clock::now();
  body();
  return ms_since(start);
}

// Inputs of other types than float32 may be indices, for which zero is always valid.
Tensor seeded_input(const TensorInfo& info) {
  Tensor tensor = Tensor::zeros({info.dtype, info.shape});
  if (info.dtype != DType::f32) return tensor;
  std::minstd_rand random;
  std::normal_distribution<float> normal;
  for (float& value : tensor.mutable_values<float>()) value = normal(random);
  return tensor;
}

// A plan with all the tensors of a run, so that repeating it allocates nothing.
class Runner {
 public:
  Runner(const Plan& plan, const TensorMap& given) : plan_(plan) {
    check_memory(plan, total_bytes(plan.inputs()) + total_bytes(plan.outputs()));
    for (const TensorInfo& info : plan.inputs()) {
      const auto input = given.find(info.name);
      inputs_.push_back(input != given.end() ? input->second : seeded_input(info));
    }
    for (const TensorInfo& info : plan.outputs()) {
      outputs_.push_back(Tensor::uninitialized({info.dtype, info.shape}));
    }
  }

  double operator()(std::span<double> step_ms) {
    return time_ms([&] { plan_.run(inputs_, outputs_, step_ms); });
  }

 private:
  const Plan& plan_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

std::optional<double> median_replay_ms(const Plan& plan) {
  constexpr size_t kMostSamples = 9;
  constexpr double kEnoughMs = 200;
  std::vector<std::optional<double>> times;
  for (double sum = 0; times.size() < kMostSamples && sum < kEnoughMs;) {
    sum += times.emplace_back(plan.replay_ms()).value_or(0);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void add_device_kernels(Rows& rows, const std::vector<std::vector<DeviceKernel>>& by_step) {
  for (size_t row = 0; row < rows.records.size() && !by_step.empty(); ++row) {
    std::vector<DeviceKernel>& kernels = rows.records[row].device_kernels;
    for (const size_t step : rows.steps[row]) {
      kernels.insert(kernels.end(), by_step[step].begin(), by_step[step].end());
    }
  }
}

SettingsRecord describe_settings(const Session& session, const Plan& plan) {
  const DeviceInfo device = session.backend().device();
  SettingsRecord settings{.device = device.name,
                          .precision = session.options().precision,
                          .algorithms = session.options().algorithms,
                          .threads = device.threads};
  if (!plan.inputs().empty() && plan.inputs().front().shape.size() > 1) {
    settings.batch = plan.inputs().front().shape.front();
  }
  return settings;
}

Profile describe_set_up(const Session& session, const CompiledModel& model) {
  const DeviceInfo device = session.backend().device();
  return {.date = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
          .model = describe_model(session, model),
          .engine = describe_engine(device),
          .machine = describe_machine(device),
          .settings = describe_settings(session, model.plan),
          .startup = {.load_ms = session.open_ms(), .plan_ms = model.plan_ms}};
}

}  // namespace

ModelRecord describe_model(const Session& session, const CompiledModel& model) {
  const NetworkInfo& info = session.info();
  const std::vector<TensorInfo>& ports = model.plan.inputs();
  return {.name = info.name,
          .format = info.format,
          .file = info.path.filename(),
          .inputs = {ports.begin(), ports.begin() + std::ssize(session.inputs())},
          .parameters = count_parameters(model.plan.layers()),
          .seeded_layer_count = std::ssize(model.seeded_layers)};
}

Profile profile_of_runs(const Session& session, const CompiledModel& model,
                        const std::vector<std::vector<double>>& runs) {
  const std::vector<StepInfo> steps = model.plan.steps();
  Rows rows = rows_by_step(model.plan.layers(), steps);
  Profile result = describe_set_up(session, model);
  result.model.free_layers = layers_without_step(model.plan.layers(), steps);
  result.total.planned_bytes = model.plan.arena_bytes();
  result.tensors = add_dataflow(rows, steps);
  for (size_t row = 0; row < rows.records.size(); ++row) {
    std::vector<double> times(runs.size());
    for (size_t run = 0; run < runs.size(); ++run) {
      for (const size_t step : rows.steps[row]) times[run] += runs[run][step];
    }
    rows.records[row].timing = summarize(std::move(times));
  }
  result.layers = std::move(rows.records);
  scrub(result);
  return result;
}

Profile profile(const Session& session, const TensorMap& inputs, const ProfileOptions& options) {
  InputShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  const auto model = options.backward ? session.compile_training(shapes, {.fuse = options.fuse})
                                      : session.compile(shapes, {.fuse = options.fuse});
  const Plan& plan = model->plan;
  Profile result = describe_set_up(session, *model);
  result.settings.fused = options.fuse;
  result.settings.seeded_inputs = inputs.size() < session.inputs().size();

  TensorMap given = inputs;
  given.insert(model->parameters.begin(), model->parameters.end());
  Runner run(plan, given);
  if (!plan.is_loaded()) {
    result.startup.pack_ms = time_ms([&] { plan.load(); });
    result.startup.first_run_ms = run({});
  }
  const Ceilings ceilings = session.backend().measure_ceilings();
  result.machine.ceilings = ceilings;

  const std::vector<StepInfo> steps = plan.steps();  // only now, since loading may change kernels
  Rows rows = (options.fuse ? rows_by_step : rows_by_layer)(plan.layers(), steps);
  if (options.fuse) result.model.free_layers = layers_without_step(plan.layers(), steps);

  const auto announced_run = [&](std::span<double> step_ms) {
    if (options.before_run) options.before_run();
    return run(step_ms);
  };
  add_floors(rows, steps, ceilings);
  if (options.backward) add_held_bytes(rows, steps);
  result.tensors = add_dataflow(rows, steps);

  const Measurement measured = measure(announced_run, rows.steps, options.runs);
  result.total = measured.total;
  result.total.device_ms = median_replay_ms(plan);
  add_device_kernels(rows, plan.trace());  // last, since tracing may slow later launches
  result.total.planned_bytes = plan.arena_bytes();

  result.layers = std::move(rows.records);
  for (size_t row = 0; row < result.layers.size(); ++row) {
    result.layers[row].timing = measured.rows[row];
  }
  scrub(result);
  return result;
}

}  // namespace lamina
