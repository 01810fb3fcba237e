#pragma once

#include <limits>

#include "graph/ops/operands.h"
#include "graph/ops/window.h"

namespace lamina {

// The int64 indices of the `count` largest or smallest floats along one axis, best first.
// Of equals the earlier wins, and NaN is larger than any number.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  int axis = 0;
  int64_t count = 1;
  bool largest = true;

  TensorType infer(const Operands& in) const;
};

// The choice among one class's boxes. Those that score above `min_score` are visited from the best
// down, and each is kept unless its intersection over union with a kept one is above `max_overlap`.
struct Suppression {
  static constexpr int64_t kAll = std::numeric_limits<int64_t>::max();
  float min_score = -std::numeric_limits<float>::infinity();
  float max_overlap = 0;
  int64_t max_visited = kAll;
  int64_t max_kept = kAll;
  float decay = 1;  // each kept box multiplies `max_overlap` by this, while that is above a half

  int64_t most_kept(int64_t boxes) const { return std::min({boxes, max_visited, max_kept}); }
};

// The next two ops give a matrix with room for every row that they could find, and then the int64
// count of those found. The rest are zeros. See graph/counted.h.

// Takes boxes [images, boxes, 4], each two opposite corners, and scores [images, classes, boxes].
// Gives int64 rows of (image, class, box), ordered by image, then class, then score.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  Suppression suppression;

  std::vector<TensorType> infer(const Operands& in) const;
};

// The last stage of SSD. Takes offsets [images, priors, 1 or classes, 4], scores [images, priors,
// classes], and [2, priors, 4]: the priors' corners, then the gains of their offsets.
// Gives rows of (image, class, score, left, top, right, bottom), ordered by image, then class, then
// score. If no image has a box, each gets one row that holds its number and then -1s.
struct DetectionOutput {
  static constexpr std::string_view kName = "DetectionOutput";
  enum class Coding : uint8_t {
    corner,       // corner + offset
    corner_size,  // corner + offset size
    center_size,  // centre + offset size, and size exp(offset)
  };
  Coding coding = Coding::center_size;
  bool clip = false;       // to 0..1, before suppression
  int64_t background = 0;  // the class that is left out, if any has this number
  Suppression suppression;
  int64_t max_per_image = Suppression::kAll;

  std::vector<TensorType> infer(const Operands& in) const;
};

// Cuts regions of NCHW into `size` bins and takes each bin's maximum, or 0 where it is empty.
// A region is a row of (image, left, top, right, bottom), which `scale` turns into cells.
struct RoiPool {
  static constexpr std::string_view kName = "RoiPool";
  Pair size{1, 1};
  float scale = 1;

  // The first cell of a bin, and the one after its last, for a region from `low` to `high`.
  Pair cells(int axis, int64_t bin, float low, float high, int64_t input_size) const;

  TensorType infer(const Operands& in) const;
};

// The same with the average of a grid of interpolated points in each bin.
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  Pair size{1, 1};
  float scale = 1;
  int64_t points = 0;      // along each side of a bin; 0 takes one for each cell
  bool half_pixel = true;  // whether cell i spans i to i + 1; if not, no region is under one cell

  // A bin's points on one axis.
  struct Grid {
    float start;
    float step;
    int64_t count;

    // Nothing for a point more than a cell outside the input, which counts as 0.
    struct Point {
      int64_t low;
      int64_t high;
      float fraction;
    };
    std::optional<Point> point(int64_t index, int64_t input_size) const;
  };
  Grid grid(int axis, int64_t bin, float low, float high) const;

  TensorType infer(const Operands& in) const;
};

// The image that a region's first number names. Throws if the batch has no such image.
int64_t region_image(float number, int64_t images);

}  // namespace lamina
