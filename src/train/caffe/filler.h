#pragma once

#include "formats/caffe/training.pb.h"
#include "lamina/tensor.h"
#include "train/random.h"

namespace lamina::train {

// The first values of a blob. Throws on an unknown filler, or one that does not fit the shape.
Tensor fill(const caffe::training::Filler& filler, const Shape& shape, Random random);

}  // namespace lamina::train
