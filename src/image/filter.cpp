#include "image/filter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lamina {
namespace {

double weight_at(double distance, Interpolation interpolation) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::bilinear) return std::max(1 - x, 0.0);
  // Keys' cubic with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

Filter make_filter(int64_t index, int64_t from, double step, Interpolation interpolation) {
  const double spread = std::max(step, 1.0);
  const double reach = spread * (interpolation == Interpolation::bilinear ? 1 : 2);
  const double centre = (index + 0.5) * step;
  const int64_t first = std::max<int64_t>(std::llround(centre - reach), 0);
  const int64_t end = std::min<int64_t>(std::llround(centre + reach), from);
  std::vector<double> weights;
  for (int64_t at = first; at < end; ++at) {
    weights.push_back(weight_at((at - centre + 0.5) * (1 / spread), interpolation));
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  Filter filter{first, std::vector<int32_t>(weights.size())};
  std::transform(weights.begin(), weights.end(), filter.weights.begin(),
                 [&](double weight) { return std::lround(weight / total * (1 << kWeightBits)); });
  return filter;
}

}  // namespace

std::vector<Filter> make_filters(int64_t from, int64_t to, int64_t first, int64_t count,
                                 Interpolation interpolation) {
  std::vector<Filter> filters;
  filters.reserve(count);
  for (int64_t index = first; index < first + count; ++index) {
    filters.push_back(
        from == to ? Filter{index, {1 << kWeightBits}}
                   : make_filter(index, from, static_cast<double>(from) / to, interpolation));
  }
  return filters;
}

}  // namespace lamina
