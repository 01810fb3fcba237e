#include "image/filter.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/math.h"

namespace lamina {
namespace {

double keys_cubic(double x, double a) {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double weight_at(double distance, Interpolation interpolation) {
  const double x = std::abs(distance);
  switch (interpolation) {
    case Interpolation::bicubic: return keys_cubic(x, -0.5);
    case Interpolation::cubic: return keys_cubic(x, -0.75);
    case Interpolation::lanczos4: return sinc(x) * sinc(x / 4);
    default: return std::max(1 - x, 0.0);
  }
}

int64_t reach_of(Interpolation interpolation) {
  if (interpolation == Interpolation::lanczos4) return 4;
  return interpolation == Interpolation::bicubic || interpolation == Interpolation::cubic ? 2 : 1;
}

// Weighs the pixels from `begin` to `end`. One beyond an edge stands for the pixel at that edge.
template <class Weigh>
Filter weighted(int64_t begin, int64_t end, int64_t from, const Weigh& weigh) {
  const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, from - 1); };
  const int64_t first = inside(begin);
  std::vector<double> weights(inside(end - 1) - first + 1);
  for (int64_t at = begin; at < end; ++at)
    weights[inside(at) - first] += weigh(static_cast<double>(at));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  Filter filter{first, std::vector<int32_t>(weights.size())};
  std::transform(weights.begin(), weights.end(), filter.weights.begin(),
                 [&](double weight) { return std::lround(weight / total * (1 << kWeightBits)); });
  return filter;
}

Filter pillow_filter(double centre, int64_t from, double step, Interpolation interpolation) {
  const double spread = std::max(step, 1.0);
  const double reach = spread * reach_of(interpolation);
  return weighted(std::max<int64_t>(std::llround(centre - reach), 0),
                  std::min<int64_t>(std::llround(centre + reach), from), from, [&](double at) {
                    return weight_at((at - centre + 0.5) * (1 / spread), interpolation);
                  });
}

Filter make_filter(int64_t index, int64_t from, int64_t to, Interpolation interpolation) {
  const double step = static_cast<double>(from) / to;
  const double centre = (index + 0.5) * step;
  if (from == to) return {index, {1 << kWeightBits}};
  if (interpolation <= Interpolation::bicubic)
    return pillow_filter(centre, from, step, interpolation);
  if (interpolation == Interpolation::nearest) {
    // OpenCV's inverse of a ratio decides the pixels that lie on a boundary.
    const double place = index * (1 / (static_cast<double>(to) / from));
    return {std::min(static_cast<int64_t>(place), from - 1), {1 << kWeightBits}};
  }
  if (interpolation == Interpolation::area) {
    return weighted(index * from / to, ceil_div((index + 1) * from, to), from, [&](double at) {
      return std::min(at + 1, centre + step / 2) - std::max(at, centre - step / 2);
    });
  }
  const auto after = static_cast<int64_t>(std::floor(centre + 0.5));
  return weighted(after - reach_of(interpolation), after + reach_of(interpolation), from,
                  [&](double at) { return weight_at(at + 0.5 - centre, interpolation); });
}

}  // namespace

std::vector<Filter> make_filters(int64_t from, int64_t to, int64_t first, int64_t count,
                                 Interpolation interpolation) {
  std::vector<Filter> filters;
  filters.reserve(count);
  for (int64_t index = first; index < first + count; ++index) {
    filters.push_back(make_filter(index, from, to, interpolation));
  }
  return filters;
}

}  // namespace lamina
