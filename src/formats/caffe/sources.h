#pragma once

#include <optional>

#include "formats/caffe/net.h"
#include "formats/network.h"

// Input and data layers. Lamina reads no database, so their tops are the model's inputs.
namespace lamina::caffe {

bool is_source(const Layer& layer);

// Whether `top` comes after the pictures in a data layer.
bool is_label(const Layer& layer, BlobId top);

// The shape of one of a source's tops, with kFreeDim where the prototxt does not say.
Shape declared_shape(const Layer& layer, BlobId top);

std::optional<CaffeTransform> declared_transform(const Layer& layer);

}  // namespace lamina::caffe
