#pragma once

#include "formats/caffe/caffemodel.h"
#include "formats/network.h"

namespace lamina::caffe {

// Throws if the part has layers of unsupported types, naming them all, or an unknown field.
void check_supported(const Net& net, const Cut& part);

// Builds the graph of a part that passed check_supported.
ImportedGraph lower(const Net& net, const Cut& part, const TrainedWeights& weights,
                    const InputShapes& shapes);

}  // namespace lamina::caffe
