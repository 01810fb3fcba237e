#pragma once

#include "formats/tensorflow/definition.h"

// The two Inception graphs that TensorFlow published in 2015, with seeded weights.
namespace lamina::zoo {

// classify_image_graph_def.pb from `Mul` on, where callers feed the normalised picture.
tensorflow::Definition inception_v3();

// tensorflow_inception_graph.pb, a GoogLeNet with three heads.
tensorflow::Definition inception5h();

}  // namespace lamina::zoo
