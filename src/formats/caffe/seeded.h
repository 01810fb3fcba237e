#pragma once

#include "formats/caffe/net.h"
#include "formats/seeded.h"

namespace lamina::caffe {

// For each layer, the factor by which seeded weights should raise the mean square of its input.
std::vector<float> seeding_gains(const Net& net);

}  // namespace lamina::caffe
