#include <cmath>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "core/math.h"
#include "image/decoding.h"

namespace lamina {
namespace {

constexpr double kUsualMinScore = 0.25;

// An output as rows of numbers, one for each box.
struct Table {
  std::span<const float> values;
  int64_t rows;
  int64_t columns;
  bool by_column = false;

  float at(int64_t row, int64_t column) const {
    return values[by_column ? column * rows + row : row * columns + column];
  }
  Rectangle corners(int64_t row, int64_t first, Extent unit = {1, 1}) const {
    const auto across = static_cast<double>(unit.width);
    const auto down = static_cast<double>(unit.height);
    return {at(row, first) * across, at(row, first + 1) * down, at(row, first + 2) * across,
            at(row, first + 3) * down};
  }
};

std::optional<Table> as_table(const Tensor& output, bool by_column) {
  const Shape& shape = output.shape();
  const auto is_one = [](int64_t dim) { return dim == 1; };
  if (shape.size() < 2 || !std::all_of(shape.begin(), shape.end() - 2, is_one)) return std::nullopt;
  Table table{output.values<float>(), shape[shape.size() - 2], shape.back(), by_column};
  if (by_column) std::swap(table.rows, table.columns);
  return table;
}

Box make_box(const Evidence& evidence, float label, float score, const Rectangle& in_input) {
  const auto index = static_cast<int64_t>(label);
  return {{index, score, evidence.label(index)}, evidence.in_picture(in_input)};
}

Rectangle around(double x, double y, double width, double height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

// Rows of image, class, score, and corners as fractions of the input. Class -1 stands for no box.
std::optional<Boxes> ssd_boxes(const Evidence& evidence, const Table& table) {
  const Extent input = evidence.framing.region.extent;
  Boxes boxes;
  for (int64_t row = 0; row < table.rows; ++row) {
    const float label = table.at(row, 1);
    if (table.at(row, 0) != 0 || !(is_class(label) || label == -1)) return std::nullopt;
    if (label == -1 || table.at(row, 2) < evidence.options.min_score.value_or(-INFINITY)) continue;
    boxes.push_back(make_box(evidence, label, table.at(row, 2), table.corners(row, 3, input)));
  }
  return boxes;
}

// Rows of corners in the input's pixels, score and class.
std::optional<Boxes> corner_boxes(const Evidence& evidence, const Table& table) {
  Boxes boxes;
  for (int64_t row = 0; row < table.rows; ++row) {
    if (table.at(row, 4) < evidence.options.min_score.value_or(kUsualMinScore)) continue;
    if (!is_class(table.at(row, 5))) return std::nullopt;
    boxes.push_back(make_box(evidence, table.at(row, 5), table.at(row, 4), table.corners(row, 0)));
  }
  return boxes;
}

// Keeps the best of the boxes of one class that overlap.
Boxes without_overlaps(const Boxes& boxes) {
  constexpr float kMaxOverlap = 0.45F;
  if (boxes.empty()) return boxes;
  std::vector<float> corners;
  std::vector<float> scores;
  for (const auto& [what, where] : boxes) {
    for (const double side : {where.left, where.top, where.right, where.bottom}) {
      corners.push_back(static_cast<float>(side));
    }
    scores.push_back(static_cast<float>(what.score));
  }
  const std::vector<Tensor> chosen =
      reference::evaluate(NonMaxSuppression{{.max_overlap = kMaxOverlap}},
                          {Tensor::of({1, std::ssize(boxes), 4}, corners),
                           Tensor::of({1, 1, std::ssize(boxes)}, scores)});
  Boxes kept;
  for (int64_t row = 0; row < chosen[1].values<int64_t>()[0]; ++row) {
    kept.push_back(boxes[chosen[0].values<int64_t>()[row * 3 + 2]]);
  }
  return kept;
}

// Rows of centre and size in the input's pixels, and from `first_class` on a score for each class.
// A column between the two is the chance that there is any object.
Boxes yolo_boxes(const Evidence& evidence, const Table& table, int64_t first_class) {
  evidence.check_classes(table.columns - first_class);
  std::map<int64_t, Boxes> by_class;
  for (int64_t row = 0; row < table.rows; ++row) {
    int64_t best = first_class;
    for (int64_t column = best + 1; column < table.columns; ++column) {
      if (table.at(row, column) > table.at(row, best)) best = column;
    }
    const float score = table.at(row, best) * (first_class == 5 ? table.at(row, 4) : 1);
    if (score < evidence.options.min_score.value_or(kUsualMinScore)) continue;
    const auto [x, y, width, height] = table.corners(row, 0);
    by_class[best].push_back(make_box(evidence, static_cast<float>(best - first_class), score,
                                      around(x, y, width, height)));
  }
  Boxes boxes;
  for (const auto& [column, candidates] : by_class) {
    for (Box& box : without_overlaps(candidates)) boxes.push_back(std::move(box));
  }
  return boxes;
}

struct Prior {
  double x, y, side;  // in the input's pixels
};

std::vector<Prior> ultraface_priors(Extent input) {
  const std::map<int64_t, std::vector<double>> sides_by_stride{
      {8, {10, 16, 24}}, {16, {32, 48}}, {32, {64, 96}}, {64, {128, 192, 256}}};
  const auto centre = [](int64_t cell, int64_t cells, int64_t size) {
    return (static_cast<double>(cell) + 0.5) * static_cast<double>(size) /
           static_cast<double>(cells);
  };
  std::vector<Prior> priors;
  for (const auto& [stride, sides] : sides_by_stride) {
    const int64_t rows = ceil_div(input.height, stride);
    const int64_t columns = ceil_div(input.width, stride);
    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      for (const double side : sides) {
        priors.push_back({centre(cell % columns, columns, input.width),
                          centre(cell / columns, rows, input.height), side});
      }
    }
  }
  return priors;
}

// Offsets are in tenths of the prior's side, and the logarithms of sizes in fifths.
Rectangle moved(const Prior& prior, const Rectangle& offsets) {
  const auto [x, y, width, height] = offsets;
  return around(prior.x + 0.1 * x * prior.side, prior.y + 0.1 * y * prior.side,
                std::exp(0.2 * width) * prior.side, std::exp(0.2 * height) * prior.side);
}

// The output with the chances of background and face for each of the boxes.
std::optional<Table> face_scores(const Evidence& evidence, int64_t boxes) {
  for (const auto& [name, tensor] : evidence.outputs) {
    if (tensor.dtype() == DType::f32 && tensor.shape() == Shape{1, boxes, 2}) {
      return as_table(tensor, false);
    }
  }
  return std::nullopt;
}

// Rows of corners as fractions of the input or, if raw, of offsets from the priors.
std::optional<Boxes> ultraface_boxes(const Evidence& evidence, const Table& table, bool is_raw) {
  constexpr double kMinFaceScore = 0.7;  // as its authors set it
  const std::optional<Table> scores = face_scores(evidence, table.rows);
  if (!scores) return std::nullopt;
  const Extent input = evidence.framing.region.extent;
  const std::vector<Prior> priors = is_raw ? ultraface_priors(input) : std::vector<Prior>{};
  if (is_raw && std::ssize(priors) != table.rows) {
    fail("it has {} boxes, but UltraFace has {} for an input of {}", table.rows, priors.size(),
         to_string(input));
  }
  Boxes boxes;
  for (int64_t row = 0; row < table.rows; ++row) {
    if (scores->at(row, 1) < evidence.options.min_score.value_or(kMinFaceScore)) continue;
    boxes.push_back(make_box(
        evidence, 1, scores->at(row, 1),
        is_raw ? moved(priors[row], table.corners(row, 0)) : table.corners(row, 0, input)));
  }
  return without_overlaps(boxes);
}

std::optional<Boxes> unordered_boxes(const Evidence& evidence) {
  using enum Decoding;
  const std::optional<Table> table = as_table(evidence.output, evidence.is_asked_for(yolov8));
  if (!table || evidence.was_integer) return std::nullopt;
  const bool is_like_ssd = evidence.is_asked_for(automatic) && evidence.output.shape().size() == 4;
  if ((is_like_ssd || evidence.is_asked_for(ssd)) && table->columns == 7) {
    return ssd_boxes(evidence, *table);
  }
  if (evidence.is_asked_for(corners) && table->columns == 6) return corner_boxes(evidence, *table);
  if (evidence.is_asked_for(yolov5) && table->columns > 5) return yolo_boxes(evidence, *table, 5);
  if (evidence.is_asked_for(yolov8) && table->columns > 4) return yolo_boxes(evidence, *table, 4);
  const bool is_raw = evidence.is_asked_for(ultraface_raw);
  if ((is_raw || evidence.is_asked_for(ultraface)) && table->columns == 4) {
    return ultraface_boxes(evidence, *table, is_raw);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Boxes> find_boxes(const Evidence& evidence) {
  std::optional<Boxes> boxes = unordered_boxes(evidence);
  if (!boxes) return boxes;
  // NaN leads, so that a broken result shows.
  const auto place = [](const Box& box) {
    return std::isnan(box.what.score) ? -INFINITY : -box.what.score;
  };
  std::stable_sort(boxes->begin(), boxes->end(),
                   [&](const Box& a, const Box& b) { return place(a) < place(b); });
  return boxes;
}

}  // namespace lamina
