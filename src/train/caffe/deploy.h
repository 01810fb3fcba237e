#pragma once

#include "formats/caffe/net.h"
#include "lamina/tensor.h"

// Definitions that run a trained network, in Caffe as in Lamina. `input` is a batch's shape.
namespace lamina::train {

// The blob with the network's class scores, before any softmax.
caffe::BlobId scores_of(const caffe::Net& net);

// The layers that lead to the scores, and a softmax if the network has one on them.
std::string deploy_prototxt(const caffe::Net& net, const Shape& input);

// The layers that lead to the one named `head`, and in its place what `replace_head` puts there.
std::string deploy_prototxt(const caffe::Net& net, const Shape& input, const std::string& head,
                            int64_t classes);

}  // namespace lamina::train
