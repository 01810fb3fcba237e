#include "train/scoring.h"

#include <numeric>

#include "core/math.h"
#include "train/learner.h"

namespace lamina::train {

// A plan for inference is made anew each time, since it folds and packs the weights.
std::optional<Measures> score(const Course& course, const std::shared_ptr<Backend>& backend,
                              Group& group, int threads, const std::atomic<bool>& stop) {
  Measures measures;
  for (const Test& test : course.tests) {
    const auto& [model, feed] = test.phase;
    const Plan plan(model, backend);
    Loader loader(feed, course.solver.random_seed, group.rank(), group.size(), threads);
    std::vector<Tensor> inputs(model.inputs.size());
    std::vector<double> sums(model.outputs.size() + 1);  // the last counts the pictures
    for (int64_t first = group.rank() * feed.batch; first < test.pictures && !stop;
         first += group.size() * feed.batch) {
      const int64_t count = std::min(feed.batch, test.pictures - first);
      feed_inputs(model, loader.next(), inputs);
      const std::vector<Tensor> outputs = plan.run(inputs);
      for (size_t index = 0; index < outputs.size(); ++index) {
        const std::span values = outputs[index].values<float>().first(
            ceil_div(outputs[index].size() * count, feed.batch));
        sums[index] += std::accumulate(values.begin(), values.end(), 0.0) * count / values.size();
      }
      sums.back() += count;
    }
    group.sum(std::span(sums));
    if (sums.back() < test.pictures) return std::nullopt;
    const std::string prefix =
        &test == course.tests.data() ? "" : "test" + std::to_string(&test - &course.tests[0]) + "/";
    for (size_t index = 0; index < model.outputs.size(); ++index) {
      measures.emplace_back(prefix + model.outputs[index].name, sums[index] / sums.back());
    }
  }
  return measures;
}

}  // namespace lamina::train
