#pragma once

#include "lamina/tensor.h"

// Outputs that have a score for each class.
namespace lamina {

// C for floating-point NxC, NxCx1x1 or C, where C is over 1. Otherwise 0.
int64_t class_count(const TensorType& type);

// Throws unless each class has a label, or none has.
void check_labels(size_t labels, int64_t classes);

// Best first. NaN leads, so that a broken result shows.
std::vector<int64_t> top_classes(std::span<const double> scores, int64_t count);

bool are_probabilities(std::span<const double> scores);

}  // namespace lamina
