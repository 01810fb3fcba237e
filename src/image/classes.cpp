#include "image/classes.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.h"

namespace lamina {

int64_t class_count(const TensorType& type) {
  if (!is_floating(type.dtype) || type.rank() == 0) return 0;
  const int64_t rows = type.rank() == 1 ? 1 : type.shape[0];
  const int64_t classes = type.shape[type.rank() == 1 ? 0 : 1];
  return classes > 1 && rows * classes == type.size() ? classes : 0;
}

void check_labels(size_t labels, int64_t classes) {
  if (labels == 0 || std::cmp_equal(labels, classes)) return;
  fail("there are {} labels, but the network has {} classes", labels, classes);
}

std::vector<int64_t> top_classes(std::span<const double> scores, int64_t count) {
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto place = [&](int64_t index) {
    return std::pair(std::isnan(scores[index]) ? -INFINITY : -scores[index], index);
  };
  const auto end = order.begin() + std::min(count, std::ssize(order));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](int64_t a, int64_t b) { return place(a) < place(b); });
  return {order.begin(), end};
}

bool are_probabilities(std::span<const double> scores) {
  return std::all_of(scores.begin(), scores.end(), [](double score) { return score >= 0; }) &&
         std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < 1e-3;
}

}  // namespace lamina
