#pragma once

#include <functional>

#include "image/preprocessor.h"
#include "train/data/dataset.h"

namespace lamina::train {

struct Augmentation {
  bool crop = false;  // anywhere, and not at the centre
  bool zoom = false;
  bool mirror = false;
};

// The labels that a network can score.
struct LabelRange {
  std::optional<int64_t> classes;
  std::optional<int64_t> ignored;
};

// An endless sequence of prepared pictures. The one at a position depends on the seed alone, so a
// resumed run, or one spread over several processes, sees what a single run sees.
struct Feed {
  std::shared_ptr<const Dataset> dataset;
  Preprocessor preprocessor;
  int64_t batch = 1;
  bool shuffle = false;  // anew for each epoch
  Augmentation augmentation;
  LabelRange labels;

  Shape batch_shape() const;

  // Writes the dataset's picture `index` as it looks at `position`, and returns its label.
  float load(int64_t index, uint64_t seed, int64_t position, std::span<float> out) const;

  // Reads every `stride`-th picture from `first` on, and throws, naming those that cannot be used.
  // `proceed` hears how many are done, and ends the check by returning false.
  void check(int64_t first, int64_t stride, int threads,
             const std::function<bool(int64_t done)>& proceed) const;
};

}  // namespace lamina::train
