#include "backends/reference/selection.h"

#include <cmath>

#include "core/math.h"

namespace lamina::reference {
namespace {

using Box = std::array<float, 4>;  // the least corner, then the greatest

constexpr auto kByScore = [](const Ranked& a, const Ranked& b) {
  return a.score != b.score ? a.score > b.score : a.index < b.index;
};

// One array for each side, so that a box is compared with a vector of them at a time.
class KeptBoxes {
 public:
  static size_t bytes(int64_t capacity) { return kArrays * pitch_for(capacity) * sizeof(float); }

  KeptBoxes(std::byte* scratch, int64_t capacity)
      : values_(reinterpret_cast<float*>(scratch)), pitch_(pitch_for(capacity)) {}

  int64_t size() const { return size_; }

  void add(const Box& box) {
    // The rest of a block holds empty boxes, which overlap nothing.
    for (int array = 0; array < kArrays; ++array) {
      float* slot = values_ + array * pitch_ + size_;
      if (size_ % kBlock == 0) std::fill_n(slot, kBlock, 0.0F);
      *slot = array < 4 ? box[array] : area(box);
    }
    ++size_;
  }

  bool overlap(const Box box, float limit) const {
    const float own_area = area(box);
    for (const float* block = values_; block < values_ + size_; block += kBlock) {
      int hits = 0;
      for (int64_t i = 0; i < kBlock; ++i) {
        const auto shared_length = [&](int axis) {
          const float low = block[axis * pitch_ + i];
          const float high = block[(axis + 2) * pitch_ + i];
          const float length = std::min(high, box[axis + 2]) - std::max(low, box[axis]);
          return (length + std::abs(length)) / 2;  // a branch would keep the loop scalar
        };
        const float shared = shared_length(0) * shared_length(1);
        hits += static_cast<int>(shared / (own_area + block[4 * pitch_ + i] - shared) > limit);
      }
      if (hits > 0) return true;
    }
    return false;
  }

 private:
  static constexpr int kArrays = 5;
  static constexpr int64_t kBlock = 16;

  static int64_t pitch_for(int64_t capacity) { return round_up(capacity, kBlock); }
  static float area(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

  float* values_;
  int64_t pitch_;
  int64_t size_ = 0;
};

size_t suppression_bytes(const Suppression& rule, int64_t boxes) {
  return boxes * sizeof(Ranked) + KeptBoxes::bytes(rule.most_kept(boxes));
}

// Calls keep(ranked, box) for each box that stays, best first. The scores lie `stride` apart.
template <class BoxOf, class Keep>
void suppress(const Suppression& rule, const float* scores, int64_t stride, int64_t boxes,
              std::byte* scratch, const BoxOf& box_of, const Keep& keep) {
  auto* const begin = reinterpret_cast<Ranked*>(scratch);
  Ranked* end = begin;
  const float min_score = rule.min_score;
  for (int64_t index = 0; index < boxes; ++index) {
    if (scores[index * stride] > min_score) *end++ = {scores[index * stride], index};
  }
  if (end - begin > rule.max_visited) {
    std::nth_element(begin, begin + rule.max_visited, end, kByScore);
    end = begin + rule.max_visited;
  }
  std::sort(begin, end, kByScore);

  KeptBoxes kept(scratch + boxes * sizeof(Ranked), rule.most_kept(boxes));
  float limit = rule.max_overlap;
  for (const Ranked* next = begin; next != end && kept.size() < rule.max_kept; ++next) {
    const Box box = box_of(next->index);
    if (kept.overlap(box, limit)) continue;
    kept.add(box);
    keep(*next, box);
    if (limit > 0.5F) limit *= rule.decay;
  }
}

Box decode(const DetectionOutput& op, const Floats& priors, int64_t prior, Box offsets) {
  using enum DetectionOutput::Coding;
  Box box{};
  for (int low = 0; low < 2; ++low) {
    const int high = low + 2;
    for (const int side : {low, high}) offsets[side] *= priors(1, prior, side);
    const float size = priors(0, prior, high) - priors(0, prior, low);
    if (op.coding == center_size) {
      const float centre =
          (priors(0, prior, low) + priors(0, prior, high)) / 2 + offsets[low] * size;
      const float half = std::exp(offsets[high]) * size / 2;
      box[low] = centre - half;
      box[high] = centre + half;
      continue;
    }
    for (const int side : {low, high}) {
      box[side] = priors(0, prior, side) + offsets[side] * (op.coding == corner ? 1 : size);
    }
  }
  if (op.clip) {
    for (float& side : box) side = std::clamp(side, 0.0F, 1.0F);
  }
  return box;
}

struct Detection {
  Ranked rank;  // its index is the order of finding: by class, then by score
  int64_t label;
  Box box;
};

// The best `count` of them, in the order in which they were found.
std::span<Detection> keep_best(std::span<Detection> found, int64_t count) {
  if (std::ssize(found) <= count) return found;
  std::nth_element(found.begin(), found.begin() + count, found.end(),
                   [](const Detection& a, const Detection& b) { return kByScore(a.rank, b.rank); });
  found = found.first(count);
  std::sort(found.begin(), found.end(),
            [](const Detection& a, const Detection& b) { return a.rank.index < b.rank.index; });
  return found;
}

// Appends rows to a matrix, and fills the rest with zeros.
template <class T>
class RowWriter {
 public:
  explicit RowWriter(const Array<T>& rows) : rows_(rows) {}

  int64_t count() const { return count_; }

  template <class... Numbers>
  void add(Numbers... numbers) {
    int64_t column = 0;
    ((rows_(count_, column++) = static_cast<T>(numbers)), ...);
    ++count_;
  }

  int64_t finish() {
    for (int64_t row = count_; row < rows_.size(0); ++row) {
      for (int64_t column = 0; column < rows_.size(1); ++column) rows_(row, column) = 0;
    }
    return count_;
  }

 private:
  const Array<T>& rows_;
  int64_t count_ = 0;
};

}  // namespace

void rank_line(const TopK& op, const float* line, int64_t stride, int64_t size,
               std::span<Ranked> best) {
  const auto beats = [largest = op.largest](float a, float b) {
    if (!largest) std::swap(a, b);
    return a > b || (std::isnan(a) && !std::isnan(b));
  };
  const auto before = [&](const Ranked& a, const Ranked& b) {
    return beats(a.score, b.score) || (!beats(b.score, a.score) && a.index < b.index);
  };
  for (int64_t index = 0; index < op.count; ++index) best[index] = {line[index * stride], index};
  std::make_heap(best.begin(), best.end(), before);  // the worst is in front
  for (int64_t index = op.count; index < size; ++index) {
    if (!beats(line[index * stride], best.front().score)) continue;
    std::pop_heap(best.begin(), best.end(), before);
    best.back() = {line[index * stride], index};
    std::push_heap(best.begin(), best.end(), before);
  }
  std::sort_heap(best.begin(), best.end(), before);
}

size_t selection_bytes(const NonMaxSuppression& op, const Shape& scores) {
  return suppression_bytes(op.suppression, scores[2]);
}

size_t selection_bytes(const DetectionOutput& op, const Shape& scores) {
  return suppression_bytes(op.suppression, scores[1]) +
         scores[2] * op.suppression.most_kept(scores[1]) * sizeof(Detection);
}

int64_t select(const NonMaxSuppression& op, const Floats& boxes, const Floats& scores,
               const Array<int64_t>& rows, std::byte* scratch) {
  RowWriter writer(rows);
  for (int64_t image = 0; image < scores.size(0) && scores.size(2) > 0; ++image) {
    const auto box_of = [&](int64_t index) {
      const auto [top, bottom] = std::minmax(boxes(image, index, 0), boxes(image, index, 2));
      const auto [left, right] = std::minmax(boxes(image, index, 1), boxes(image, index, 3));
      return Box{top, left, bottom, right};
    };
    for (int64_t label = 0; label < scores.size(1); ++label) {
      suppress(op.suppression, &scores(image, label), scores.view.strides[2], scores.size(2),
               scratch, box_of,
               [&](const Ranked& kept, const Box&) { writer.add(image, label, kept.index); });
    }
  }
  return writer.finish();
}

int64_t select(const DetectionOutput& op, const Floats& offsets, const Floats& scores,
               const Floats& priors, const Array<float>& rows, std::byte* scratch) {
  RowWriter writer(rows);
  auto* const found =
      reinterpret_cast<Detection*>(scratch + suppression_bytes(op.suppression, scores.size(1)));
  for (int64_t image = 0; image < scores.size(0) && scores.size(1) > 0; ++image) {
    int64_t count = 0;
    for (int64_t label = 0; label < scores.size(2); ++label) {
      if (label == op.background) continue;
      const int64_t set = offsets.size(2) == 1 ? 0 : label;
      const auto box_of = [&](int64_t prior) {
        const auto offset = [&](int side) { return offsets(image, prior, set, side); };
        return decode(op, priors, prior, {offset(0), offset(1), offset(2), offset(3)});
      };
      suppress(op.suppression, &scores(image, 0, label), scores.view.strides[1], scores.size(1),
               scratch, box_of, [&](const Ranked& kept, const Box& box) {
                 found[count] = {{kept.score, count}, label, box};
                 ++count;
               });
    }
    for (const auto& [rank, label, box] : keep_best({found, found + count}, op.max_per_image)) {
      writer.add(image, label, rank.score, box[0], box[1], box[2], box[3]);
    }
  }
  if (writer.count() == 0) {
    for (int64_t image = 0; image < scores.size(0); ++image) {
      writer.add(image, -1, -1, -1, -1, -1, -1);
    }
  }
  return writer.finish();
}

}  // namespace lamina::reference
