#include "train/learner.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/backend.h"
#include "core/error.h"
#include "train/exchange.h"
#include "train/random.h"
#include "train/update.h"
#include "train/weights.h"

namespace lamina::train {
namespace {

constexpr std::string_view kAdvice = "A lower learning rate or clip_gradients may help";

GradientRequest request_for(const Course& course) {
  GradientRequest request{.parameters = trainable_parameters(course.training.graph),
                          .dropout = true};
  std::erase_if(request.parameters, [&](size_t id) { return course.multipliers[id].rate == 0; });
  if (request.parameters.empty()) fail("the network has no weights that may change");
  for (size_t output = 0; output < course.loss_weights.size(); ++output) {
    if (course.loss_weights[output] != 0) request.outputs.push_back(output);
  }
  return request;
}

// Runs the forward pass again, watching the mean of every result.
std::optional<LayerId> first_non_finite_layer(Graph graph, const Batch& batch,
                                              std::shared_ptr<Backend> backend) {
  std::vector<LayerId> layers;
  graph.outputs.clear();
  for (Node& node : std::exchange(graph.nodes, {})) {
    graph.nodes.push_back(node);
    const TensorType type = graph.type(node.output());
    // A Select may hold the lowest float, whose sum overflows, and it makes no new number.
    if (type.dtype != DType::f32 || type.size() == 0 || node.layers.empty() ||
        std::holds_alternative<Select>(node.op)) {
      continue;
    }
    if (type.rank() > 0) {
      Reduce mean{Reduce::Kind::mean, std::vector<int>(type.rank())};
      std::iota(mean.axes.begin(), mean.axes.end(), 0);
      graph.nodes.push_back(graph.make_node(mean, {node.output()}, node.layers));
    }
    graph.outputs.push_back({std::to_string(layers.size()), graph.nodes.back().output()});
    layers.push_back(node.layers.front());
  }
  std::vector<Tensor> inputs(graph.inputs.size());
  feed_inputs(graph, batch, inputs);
  const auto means = Plan(std::move(graph), std::move(backend), {.fuse = false}).run(inputs);
  for (size_t index = 0; index < means.size(); ++index) {
    if (!std::isfinite(means[index].values<float>()[0])) return layers[index];
  }
  return std::nullopt;
}

std::string describe(const SourceLayer& layer) {
  return fmt::format("layer '{}' ({})", layer.name, layer.type);
}

}  // namespace

void feed_inputs(const Graph& graph, const Batch& batch, std::span<Tensor> inputs) {
  inputs[0] = batch.pictures;
  if (graph.inputs.size() > 1) inputs[1] = batch.labels;
}

Learner::Learner(const Course& course, State& state, std::shared_ptr<Backend> backend, Group& group,
                 int threads)
    : course_(course),
      model_(course.training.graph),
      state_(state),
      backend_(std::move(backend)),
      group_(group),
      pool_(cpu::pool_of(*backend_) ? *cpu::pool_of(*backend_) : own_pool_.emplace(threads)),
      loader_(course.training.feed, course.solver.random_seed,
              state.iteration * course.solver.iter_size * group.size() + group.rank(), group.size(),
              threads),
      request_(request_for(course)) {
  Graph graph = model_;
  ports_ = add_gradients(graph, request_);
  plan_.emplace(std::move(graph), backend_);
  plan_->load();
  bind_inputs();
  bind_outputs();

  std::vector<size_t> order(request_.parameters.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return ports_.parameters[index].gradient; });
  std::vector<Optimizer::Entry> entries;
  for (const size_t index : order) {
    const ParameterId id = optimized_.emplace_back(request_.parameters[index]);
    entries.push_back({.weights = weights_of(model_, id),
                       .gradient = outputs_[ports_.parameters[index].gradient],
                       .multipliers = course.multipliers[id]});
    for (const auto& values : state.history) entries.back().history.push_back(values[id]);
  }
  optimizer_.emplace(course.solver, std::move(entries), pool_);
}

void Learner::bind_inputs() {
  inputs_.resize(plan_->inputs().size());
  for (size_t index = 0; index < request_.parameters.size(); ++index) {
    inputs_[ports_.parameters[index].input] = weights_of(model_, request_.parameters[index]);
  }
  for (size_t index = 0; index < request_.outputs.size(); ++index) {
    const size_t port = ports_.output_gradients[index];
    inputs_[port] = Tensor::uninitialized({DType::f32, plan_->inputs()[port].shape});
    std::ranges::fill(inputs_[port].mutable_values<float>(),
                      course_.loss_weights[request_.outputs[index]]);
  }
}

void Learner::bind_outputs() {
  const std::vector<TensorInfo>& ports = plan_->outputs();
  std::vector<bool> is_moment(ports.size());
  for (const auto& norm : ports_.statistics) is_moment[norm.mean] = is_moment[norm.variance] = true;
  std::vector<Shape> summed;
  std::vector<Shape> moments;
  for (size_t port = 0; port < ports.size(); ++port) {
    place_in_summed_.push_back(is_moment[port] ? std::nullopt : std::optional(summed.size()));
    (is_moment[port] ? moments : summed).push_back(ports[port].shape);
  }
  summed_ = adjacent_tensors(summed);
  moments_ = adjacent_tensors(moments);
  if (course_.solver.iter_size > 1) carried_ = adjacent_tensors(summed);
  auto next_moment = moments_.begin();
  for (const std::optional<size_t>& place : place_in_summed_) {
    outputs_.push_back(place ? summed_[*place] : *next_moment++);
  }
}

void Learner::run_pass(const Batch& batch, int64_t pass) {
  const int64_t passes = course_.solver.iter_size;
  feed_inputs(model_, batch, inputs_);
  if (ports_.seed) {
    Random random(course_.solver.random_seed, Purpose::dropout, state_.iteration * passes + pass);
    inputs_[*ports_.seed] =
        Tensor::of<int32_t>({2}, {static_cast<int32_t>(random.bits()), group_.rank()});
  }
  Exchange exchange(group_, summed_);
  // A gradient is added up while it is still in the cache.
  const auto accumulate = [&](float* fresh, float* carried, int64_t count) {
    constexpr int64_t kGrain = 1 << 15;
    pool_.run_ranges(count, kGrain, [&](int64_t begin, int64_t end) {
      if (pass == 0) {
        std::copy(fresh + begin, fresh + end, carried + begin);
      } else if (pass + 1 < passes) {
        add(fresh + begin, carried + begin, end - begin);
      } else {
        add(carried + begin, fresh + begin, end - begin);
      }
    });
  };
  plan_->run_observed(inputs_, outputs_, [&](size_t output) {
    const std::optional<size_t> place = place_in_summed_[output];
    if (!place) return;
    if (passes > 1) {
      accumulate(summed_[*place].mutable_values<float>().data(),
                 carried_[*place].mutable_values<float>().data(), summed_[*place].size());
    }
    if (pass + 1 == passes) exchange.finished(*place);
  });
  exchange.wait();
}

// With a count, the running statistics are sums that it divides. Without one they are means.
void Learner::update_statistics() {
  if (moments_.empty()) return;
  group_.sum(span_of(moments_.front(), moments_.back()));
  const auto blend = [&](ParameterId id, float kept, std::span<const float> fresh, double share) {
    Tensor weights = weights_of(model_, id);
    const std::span running = weights.mutable_values<float>();
    for (size_t index = 0; index < running.size(); ++index) {
      running[index] = static_cast<float>(kept * running[index] + share * fresh[index]);
    }
  };
  for (const GradientPorts::Statistics& norm : ports_.statistics) {
    const double share = (norm.count ? 1.0 : 1.0 - norm.momentum) / group_.size();
    const auto samples = static_cast<double>(norm.samples);
    const double unbiased = samples > 1 ? samples / (samples - 1) : 1;
    blend(norm.running_mean, norm.momentum, outputs_[norm.mean].values<float>(), share);
    blend(norm.running_variance, norm.momentum, outputs_[norm.variance].values<float>(),
          share * unbiased);
    if (norm.count) blend(*norm.count, norm.momentum, std::array{1.0F}, 1);
  }
}

double Learner::loss() const {
  double total = 0;
  for (const size_t output : request_.outputs) {
    const std::span values = outputs_[output].values<float>();
    total += course_.loss_weights[output] * std::accumulate(values.begin(), values.end(), 0.0);
  }
  return total;
}

// All processes see the same loss, but only those whose pictures caused it know the layer.
void Learner::fail_on_loss(std::optional<LayerId> culprit) const {
  std::vector<double> votes(model_.layers.size());
  if (culprit) votes[*culprit] = 1;
  group_.sum(std::span(votes));
  const auto first = std::ranges::find_if(votes, [](double count) { return count > 0; });
  const std::string cause = first == votes.end()
                                ? ""
                                : fmt::format(": {} is the first to give a NaN or an infinity",
                                              describe(model_.layers[first - votes.begin()]));
  fail("the loss is {} in iteration {}{}. {}", std::isnan(loss()) ? "NaN" : "infinite",
       state_.iteration + 1, cause, kAdvice);
}

double Learner::step() {
  std::optional<LayerId> culprit;
  for (int64_t pass = 0; pass < course_.solver.iter_size; ++pass) {
    const Batch batch = loader_.next();
    run_pass(batch, pass);
    if (!culprit && !std::isfinite(loss()))
      culprit = first_non_finite_layer(model_, batch, backend_);
    update_statistics();
  }
  if (!std::isfinite(loss())) fail_on_loss(culprit);
  if (const auto spoilt = optimizer_->step(state_.iteration, group_.size())) {
    const LayerId layer = parameter_layers(model_)[optimized_[*spoilt]];
    fail("the weights of {} became NaN or infinite in iteration {}. {}",
         describe(model_.layers[layer]), state_.iteration + 1, kAdvice);
  }
  ++state_.iteration;
  return loss() / static_cast<double>(course_.solver.iter_size * group_.size());
}

}  // namespace lamina::train
