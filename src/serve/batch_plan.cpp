#include "serve/batch_plan.h"

#include <cmath>

#include "backends/reference/elements.h"
#include "image/batch.h"

namespace lamina::serve {
namespace {

// Unlike the tensor in its values and their spread. Other types may hold indices, for which zero
// is always valid.
Tensor unlike(const Tensor& tensor) {
  Tensor other = Tensor::zeros(tensor.type());
  if (!is_floating(tensor.dtype())) return other;
  const reference::ElementReader reader(tensor);
  const reference::ElementWriter writer(other);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    writer.set(i, static_cast<double>(i % 7) - 3 * reader.get<double>(i));
  }
  return other;
}

bool agree(const Tensor& alone, const Tensor& batched, double tolerance) {
  const reference::ElementReader expected(alone);
  const reference::ElementReader actual(batched);
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < alone.size(); ++i) {
    error += std::pow(actual.get<double>(i) - expected.get<double>(i), 2);
    size += std::pow(expected.get<double>(i), 2);
  }
  return error <= tolerance * tolerance * size;
}

bool has_a_row_each(const Plan& single, const BatchPlan& batch) {
  return std::ranges::equal(
      single.results(), batch.model->plan.results(),
      [&](const TensorInfo& one, const TensorInfo& all) {
        Shape expected = one.shape;
        if (expected.empty() || expected[0] != 1 || std::ranges::count(expected, kFreeDim) > 0)
          return false;
        expected[0] = batch.size;
        return all.shape == expected;
      });
}

// Runs the sample among unlike neighbours.
bool keeps_rows_apart(const Plan& single, const BatchPlan& batch, const std::vector<Tensor>& sample,
                      double tolerance) {
  std::vector<Tensor> other;
  std::ranges::transform(sample, std::back_inserter(other), unlike);
  std::vector sets(batch.size, other);
  sets.front() = sample;
  const std::vector<std::vector<Tensor>> results = batch.run(sets);
  const auto matches = [&](const Tensor& a, const Tensor& b) { return agree(a, b, tolerance); };
  return std::ranges::equal(single.run(sample), results.front(), matches) &&
         std::ranges::equal(single.run(other), results.back(), matches);
}

}  // namespace

std::vector<Shape> shapes_of(std::span<const Tensor> tensors) {
  std::vector<Shape> shapes;
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

std::vector<std::vector<Tensor>> BatchPlan::run(std::span<const std::vector<Tensor>> sets,
                                                std::span<double> step_ms) const {
  std::vector<Tensor> inputs;
  for (size_t input = 0; input < shapes.size(); ++input) {
    std::vector<Tensor> rows;
    for (const std::vector<Tensor>& set : sets) rows.push_back(set[input]);
    inputs.push_back(stack(rows, size));
  }
  std::vector<std::vector<Tensor>> results(sets.size());
  for (const Tensor& output : model->plan.run(inputs, step_ms)) {
    for (int64_t row = 0; row < std::ssize(sets); ++row)
      results[row].push_back(row_of(output, row, size));
  }
  return results;
}

std::optional<BatchPlan> plan_batch(const Session& session, const std::vector<Tensor>& sample,
                                    int64_t size) try {
  BatchPlan batch{.shapes = shapes_of(sample), .size = size};
  InputShapes stacked;
  for (size_t input = 0; input < sample.size(); ++input) {
    (stacked[session.inputs()[input].name] = batch.shapes[input]).at(0) = size;
  }
  batch.model = session.compile(stacked);
  const auto single = session.load(batch.shapes);
  const double tolerance = session.options().precision == "f32" ? 1e-3 : 5e-2;
  if (!has_a_row_each(single->plan, batch) ||
      !keeps_rows_apart(single->plan, batch, sample, tolerance)) {
    return std::nullopt;
  }
  return batch;
} catch (const std::exception&) {
  return std::nullopt;  // the shapes or the memory allow no batch, and single runs go on
}

}  // namespace lamina::serve
