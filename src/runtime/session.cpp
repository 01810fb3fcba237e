#include "runtime/session.h"

#include "core/clock.h"
#include "core/error.h"
#include "formats/layer_names.h"
#include "runtime/backward.h"
#include "runtime/memory_need.h"
#include "runtime/plan_cache.h"
#include "runtime/shapes.h"

namespace lamina {
namespace {

constexpr size_t kMaxCachedPlans = 8;
constexpr size_t kMaxCachedBytes = size_t{1} << 30;

void check_options(const LoadOptions& options) {
  if (options.batch && *options.batch < 1) {
    fail("the batch is {}, expected 1 or more", *options.batch);
  }
  if (options.algorithms != "auto" && options.algorithms != "direct") {
    fail("the algorithms are '{}', expected 'auto' or 'direct'", options.algorithms);
  }
}

// Each plan has an arena, and packs the weights in its own way.
size_t resident_bytes(const Plan& plan) {
  size_t bytes = plan.arena_bytes();
  for (const StepInfo& step : plan.steps()) bytes += step.kernel.weight_bytes;
  return bytes;
}

std::string way_to_weights(const NetworkInfo& info) {
  if (info.format == "tensorflow") return "give the frozen graph's .pb file as the model";
  if (info.absent_data.empty())
    return "pass them with --weights FILE (the `weights` option in code)";
  return fmt::format("put its data file '{}' beside it", info.absent_data);
}

[[noreturn]] void refuse_seeded(const NetworkInfo& info, const std::vector<std::string>& layers) {
  fail("{} has no trained weights for {}, so it can be profiled but not run; {}",
       info.path.empty() ? info.name : info.path.string(), name_layers(layers),
       way_to_weights(info));
}

const Tensor& find_input(const TensorMap& tensors, const TensorInfo& input) {
  const auto found = tensors.find(input.name);
  if (found == tensors.end()) {
    fail("input '{}' is missing, expected {} {}", input.name, to_string(input.dtype),
         to_string(input.shape));
  }
  if (found->second.dtype() != input.dtype) {
    fail("input '{}' is {}, expected {}", input.name, to_string(found->second.dtype()),
         to_string(input.dtype));
  }
  return found->second;
}

}  // namespace

struct Session::State {
  LoadOptions options;
  std::shared_ptr<Backend> backend;
  std::unique_ptr<Network> network;
  std::vector<TensorInfo> inputs;
  double open_ms = 0;

  PlanCache cache{kMaxCachedPlans, kMaxCachedBytes};
  std::mutex planning;  // threads that meet a new size together plan it once
  std::optional<std::vector<TensorInfo>> outputs;

  std::shared_ptr<const CompiledModel> compile(PlanCache::Key key) {
    if (auto cached = cache.find(key)) return cached;
    const std::lock_guard lock(planning);
    if (auto cached = cache.find(key)) return cached;

    const Clock::time_point start = Clock::now();
    ImportedGraph imported = build_graph(*network, key.shapes);
    NamedTensors parameters;
    if (key.training) parameters = add_training_step(imported.graph, key.fuse);
    if (!key.differentiated.empty())
      parameters = add_backward_pass(imported.graph, key.differentiated);
    std::shared_ptr<const CompiledModel> model(
        new CompiledModel{Plan(std::move(imported.graph), backend, {.fuse = key.fuse}),
                          std::move(imported.seeded_layers), imported.caffe_data_bytes,
                          ms_since(start), std::move(parameters)});
    cache.insert(std::move(key), model, resident_bytes(model->plan));
    return model;
  }

  // The tensors in the order of the model's inputs. Adds their shapes to the key.
  std::vector<Tensor> order(const TensorMap& given, PlanCache::Key& key) const {
    for (const auto& [name, tensor] : given) check_input_name(inputs, name);
    std::vector<Tensor> tensors;
    for (const TensorInfo& input : inputs) {
      tensors.push_back(find_input(given, input));
      key.shapes.push_back(tensors.back().shape());
    }
    return tensors;
  }

  std::shared_ptr<const CompiledModel> load(PlanCache::Key key) {
    std::shared_ptr<const CompiledModel> model = compile(std::move(key));
    if (!model->seeded_layers.empty()) refuse_seeded(network->info(), model->seeded_layers);
    try {
      if (!model->plan.is_loaded()) check_memory(model->plan, total_bytes(model->plan.outputs()));
      model->plan.load();
    } catch (...) {
      cache.erase(model);  // so that the next run starts afresh
      throw;
    }
    return model;
  }
};

std::shared_ptr<Backend> backend_for(const LoadOptions& options) {
  check_options(options);
  return open_backend({.device = options.device,
                       .precision = options.precision,
                       .threads = options.threads,
                       .direct_only = options.algorithms == "direct"});
}

Session::Session(const std::string& model, const LoadOptions& options)
    : state_(std::make_unique<State>()) {
  state_->options = options;
  state_->backend = backend_for(options);
  const Clock::time_point start = Clock::now();
  state_->network = open_network(model, {options.weights, options.inputs, options.outputs});
  state_->open_ms = ms_since(start);
  state_->inputs = apply_options(info().inputs, options);
}

Session::~Session() = default;

const Network& Session::network() const { return *state_->network; }
const NetworkInfo& Session::info() const { return state_->network->info(); }
const LoadOptions& Session::options() const { return state_->options; }
Backend& Session::backend() const { return *state_->backend; }
double Session::open_ms() const { return state_->open_ms; }
const std::vector<TensorInfo>& Session::inputs() const { return state_->inputs; }

std::vector<TensorInfo> Session::outputs() const {
  const std::lock_guard lock(state_->planning);
  if (!state_->outputs) state_->outputs = probe_outputs(*state_->network, inputs());
  return *state_->outputs;
}

std::shared_ptr<const CompiledModel> Session::compile(const InputShapes& shapes,
                                                      const PlanOptions& options) const {
  return state_->compile({settle_shapes(inputs(), shapes), options.fuse});
}

std::shared_ptr<const CompiledModel> Session::compile_training(const InputShapes& shapes,
                                                               const PlanOptions& options) const {
  return state_->compile({settle_shapes(inputs(), shapes), options.fuse, true});
}

std::shared_ptr<const CompiledModel> Session::load(std::vector<Shape> shapes) const {
  return state_->load({std::move(shapes)});
}

TensorMap Session::gradients(const TensorMap& inputs, const TensorMap& output_gradients) const {
  if (output_gradients.empty()) fail("no output's gradient is given, expected at least one");
  PlanCache::Key key;
  std::vector<Tensor> tensors = state_->order(inputs, key);
  for (const auto& [name, tensor] : output_gradients) key.differentiated.push_back(name);
  const std::shared_ptr<const CompiledModel> model = state_->load(std::move(key));
  for (const auto& [name, tensor] : model->parameters) tensors.push_back(tensor);
  for (const auto& [name, tensor] : output_gradients) tensors.push_back(tensor);
  const std::vector<Tensor> results = model->plan.run(tensors);
  TensorMap gradients;
  for (size_t index = 0; index < results.size(); ++index) {
    gradients.emplace(model->plan.results()[index].name, results[index]);
  }
  return gradients;
}

TensorMap Session::run(const TensorMap& inputs) const {
  const NamedTensors outputs = run_in_order(inputs);
  return {outputs.begin(), outputs.end()};
}

NamedTensors Session::run_in_order(const TensorMap& inputs) const {
  PlanCache::Key key;
  const std::vector<Tensor> tensors = state_->order(inputs, key);
  const std::shared_ptr<const CompiledModel> model = state_->load(std::move(key));
  std::vector<Tensor> results = model->plan.run(tensors);
  NamedTensors outputs;
  for (size_t index = 0; index < results.size(); ++index) {
    outputs.emplace_back(model->plan.results()[index].name, std::move(results[index]));
  }
  return outputs;
}

}  // namespace lamina
