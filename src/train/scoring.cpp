#include "train/scoring.h"

#include <numeric>

#include "core/math.h"
#include "train/learner.h"

namespace lamina::train {

Verdict judge(std::span<const float> log_probabilities, int64_t label) {
  const float own = log_probabilities[label];
  const auto is_beaten = [&](float other) { return other < own; };
  return {label, std::ranges::max_element(log_probabilities) - log_probabilities.begin(),
          std::ssize(log_probabilities) - 1 - std::ranges::count_if(log_probabilities, is_beaten),
          own};
}

// A plan for inference is made anew each time, since it folds and packs the weights.
std::optional<Score> score(const Course& course, const std::shared_ptr<Backend>& backend,
                           Group& group, int threads, const std::atomic<bool>& stop) {
  Score result;
  for (const Test& test : course.tests) {
    const auto& [model, feed] = test.phase;
    const Plan plan(model, backend);
    Loader loader(feed, course.solver.random_seed, group.rank(), group.size(), threads);
    std::vector<Tensor> inputs(model.inputs.size());
    const size_t measures = model.outputs.size() - (test.gives_scores ? 1 : 0);
    std::vector<double> sums(measures + 1);  // the last counts the pictures
    for (int64_t first = group.rank() * feed.batch; first < test.pictures && !stop;
         first += group.size() * feed.batch) {
      const int64_t count = std::min(feed.batch, test.pictures - first);
      const Batch batch = loader.next();
      feed_inputs(model, batch, inputs);
      const std::vector<Tensor> outputs = plan.run(inputs);
      for (size_t index = 0; index < measures; ++index) {
        const std::span values = outputs[index].values<float>().first(
            ceil_div(outputs[index].size() * count, feed.batch));
        sums[index] += std::accumulate(values.begin(), values.end(), 0.0) * count / values.size();
      }
      sums.back() += count;
      for (int64_t row = 0; test.gives_scores && row < count; ++row) {
        const int64_t classes = outputs.back().shape()[1];
        result.verdicts.push_back(
            judge(outputs.back().values<float>().subspan(row * classes, classes),
                  static_cast<int64_t>(batch.labels.values<float>()[row])));
      }
    }
    group.sum(std::span(sums));
    if (sums.back() < test.pictures) return std::nullopt;
    const std::string prefix =
        &test == course.tests.data() ? "" : "test" + std::to_string(&test - &course.tests[0]) + "/";
    for (size_t index = 0; index < measures; ++index) {
      result.measures.emplace_back(prefix + model.outputs[index].name, sums[index] / sums.back());
    }
  }
  return result;
}

}  // namespace lamina::train
