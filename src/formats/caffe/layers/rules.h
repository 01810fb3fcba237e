#pragma once

#include <limits>
#include <map>
#include <span>

#include "formats/caffe/layers/context.h"

namespace lamina::caffe {

// How one type of layer becomes ops.
struct Rule {
  static constexpr size_t kMany = std::numeric_limits<size_t>::max();

  std::string_view type;
  Tops (*lower)(const Context&);
  size_t min_bottoms = 1;
  size_t max_bottoms = 1;
};

// The rules of all the groups below, by type.
const std::map<std::string_view, Rule>& rules();

// Each is a file in this folder.
std::span<const Rule> linear_rules();
std::span<const Rule> normalization_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> scoring_rules();
std::span<const Rule> selection_rules();
std::span<const Rule> detection_rules();

}  // namespace lamina::caffe
