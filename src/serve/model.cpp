#include "serve/model.h"

#include "core/text.h"
#include "image/companions.h"
#include "profile/rows.h"

namespace lamina::serve {
namespace {

LoadOptions without_batch(LoadOptions options) {
  options.batch.reset();
  return options;
}

std::vector<Shape> with_batch(std::vector<Shape> shapes, int64_t batch) {
  for (Shape& shape : shapes) {
    if (!shape.empty() && (&shape == shapes.data() || shape[0] == kFreeDim)) shape[0] = batch;
  }
  return shapes;
}

bool ends_in_softmax_or_sigmoid(const Plan& plan, const std::vector<StepInfo>& steps) {
  const auto last = std::find_if(steps.rbegin(), steps.rend(), [](const StepInfo& step) {
    return !step.is_overhead && step.type != "Copy";
  });
  return last != steps.rend() && std::ranges::any_of(last->layers, [&](LayerId id) {
           const std::string type = lower_case(plan.layers()[id].type);
           return type == "softmax" || type == "sigmoid";
         });
}

}  // namespace

ServedModel::ServedModel(const std::string& file, const LoadOptions& options)
    : session(file, without_batch(options)),
      batcher(session, options.batch),
      has_own_recipe(read_companion_recipe(session.info()).has_value()) {}

void ServedModel::warm_up(std::vector<Shape> shapes) {
  const auto is_open = [](const Shape& shape) { return std::ranges::count(shape, kFreeDim) > 0; };
  shapes = with_batch(std::move(shapes), 1);
  if (shapes.empty() || std::ranges::any_of(shapes, is_open)) return;
  std::shared_ptr<const CompiledModel> model;
  try {
    model = session.load(shapes);
  } catch (const Error&) {
    const Shape& declared = session.inputs()[0].shape;
    if (declared.empty() || declared[0] <= 1) throw;
    least_batch = declared[0];
    model = session.load(with_batch(shapes, least_batch));
  }
  const std::vector<StepInfo> steps = model->plan.steps();
  results = model->plan.results();
  ends_in_probabilities = ends_in_softmax_or_sigmoid(model->plan, steps);
  parameters = count_parameters(model->plan.layers());
  for (const StepInfo& step : steps) flops += step.flops / least_batch;
  planned_bytes = static_cast<int64_t>(model->plan.arena_bytes());
}

std::string ServedModel::label(int64_t index) const {
  if (labels.empty()) return std::to_string(index);
  return index < std::ssize(labels) ? labels[index] : "";
}

}  // namespace lamina::serve
