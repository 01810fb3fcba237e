#include "graph/ops/detection.h"

#include <cmath>

#include "core/error.h"

namespace lamina {
namespace {

constexpr int64_t kMaxGridPoints = 4096;

void check(const Suppression& rule) {
  const bool in_range = rule.max_overlap >= 0 && rule.decay > 0 && rule.decay <= 1;
  if (!in_range) {
    fail("the overlap threshold is {} and its decay {}, expected 0 or more and up to 1",
         rule.max_overlap, rule.decay);
  }
  if (rule.max_visited < 0 || rule.max_kept < 0) fail("the limit on boxes is negative");
}

// An axis of one cell could not be told from those that a reshape or a broadcast adds.
std::vector<TensorType> counted_rows(DType dtype, int64_t most, int64_t columns) {
  return {{dtype, {std::max<int64_t>(most, 2), columns}}, {DType::i64, {}}};
}

TensorType pooled_regions(const Operands& in, const Pair& size, float scale) {
  const Shape& x = in.floats(0, "input", 4);
  const Shape& regions = in.floats(1, "list of regions", 2);
  if (regions[1] != 5) fail("a region has {} numbers, expected 5", regions[1]);
  if (size[0] < 1 || size[1] < 1 || !std::isfinite(scale) || in[0].size() == 0) {
    fail("cannot pool regions of {} into {}x{} bins at scale {}", to_string(x), size[0], size[1],
         scale);
  }
  return {DType::f32, {regions[0], x[1], size[0], size[1]}};
}

float checked_position(float position) {
  constexpr float kFarthest = 0x1p30F;
  if (std::isnan(position) || std::abs(position) > kFarthest) {
    fail("a region has an edge at {}, expected a place near the picture", position);
  }
  return position;
}

}  // namespace

TensorType TopK::infer(const Operands& in) const {
  Shape shape = in.floats(0, "input");
  check_axis(axis, in[0].rank());
  if (count < 0 || count > shape[axis]) {
    fail("cannot take the top {} along axis {} of {}", count, axis, to_string(shape));
  }
  shape[axis] = count;
  return {DType::i64, shape};
}

std::vector<TensorType> NonMaxSuppression::infer(const Operands& in) const {
  check(suppression);
  const Shape& scores = in.floats(1, "list of scores", 3);
  const Shape boxes{scores[0], scores[2], 4};
  if (in.floats(0, "list of boxes") != boxes) {
    fail("the boxes have shape {}, expected {}", to_string(in[0].shape), to_string(boxes));
  }
  return counted_rows(DType::i64, scores[0] * scores[1] * suppression.most_kept(scores[2]), 3);
}

std::vector<TensorType> DetectionOutput::infer(const Operands& in) const {
  check(suppression);
  const Shape& offsets = in.floats(0, "list of offsets", 4);
  const Shape& scores = in.floats(1, "list of scores", 3);
  const Shape& priors = in.floats(2, "list of priors", 3);
  if (offsets != Shape{scores[0], scores[1], offsets[2] == 1 ? 1 : scores[2], 4} ||
      priors != Shape{2, scores[1], 4}) {
    fail("offsets of shape {}, scores of {} and priors of {} do not agree", to_string(offsets),
         to_string(scores), to_string(priors));
  }
  if (max_per_image < 0) fail("the limit on boxes is negative");
  const int64_t most = std::min(scores[2] * suppression.most_kept(scores[1]), max_per_image);
  return counted_rows(DType::f32, scores[0] * std::max<int64_t>(most, 1), 7);
}

Pair RoiPool::cells(int axis, int64_t bin, float low, float high, int64_t input_size) const {
  const int64_t first = std::lround(checked_position(low * scale));
  const int64_t last = std::lround(checked_position(high * scale));
  // In float32, as the frameworks have it: the rounding decides some edges.
  const float step =
      static_cast<float>(std::max<int64_t>(last - first + 1, 1)) / static_cast<float>(size[axis]);
  const auto cell = [&](float edge) {
    return std::clamp<int64_t>(first + static_cast<int64_t>(edge), 0, input_size);
  };
  return {cell(std::floor(static_cast<float>(bin) * step)),
          cell(std::ceil(static_cast<float>(bin + 1) * step))};
}

TensorType RoiPool::infer(const Operands& in) const { return pooled_regions(in, size, scale); }

std::optional<RoiAlign::Grid::Point> RoiAlign::Grid::point(int64_t index,
                                                           int64_t input_size) const {
  const float position = start + (static_cast<float>(index) + 0.5F) * step;
  if (position < -1 || position > static_cast<float>(input_size)) return std::nullopt;
  const float inside = std::max(position, 0.0F);
  const auto low = static_cast<int64_t>(inside);
  if (low >= input_size - 1) return Point{input_size - 1, input_size - 1, 0};
  return Point{low, low + 1, inside - static_cast<float>(low)};
}

RoiAlign::Grid RoiAlign::grid(int axis, int64_t bin, float low, float high) const {
  const float shift = half_pixel ? 0.5F : 0;
  const float start = checked_position(low * scale - shift);
  const float length = checked_position(high * scale - shift) - start;
  const float step =
      (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(size[axis]);
  const int64_t count = points > 0 ? points : static_cast<int64_t>(std::ceil(std::max(step, 0.0F)));
  if (count > kMaxGridPoints) {
    fail("a region has bins of {} cells, expected at most {}", count, kMaxGridPoints);
  }
  return {start + static_cast<float>(bin) * step, step / static_cast<float>(count), count};
}

TensorType RoiAlign::infer(const Operands& in) const {
  if (points < 0 || points > kMaxGridPoints) {
    fail("the sampling ratio is {}, expected 0 to {}", points, kMaxGridPoints);
  }
  return pooled_regions(in, size, scale);
}

int64_t region_image(float number, int64_t images) {
  if (number >= 0 && number < static_cast<float>(images)) return static_cast<int64_t>(number);
  fail("a region lies in image {}, expected 0 to {}", number, images - 1);
}

}  // namespace lamina
