#pragma once

#include "formats/caffe/net.h"

// Turns the older ways to write a network into the current one.
namespace lamina::caffe {

// The file's layers, unconnected and of all phases.
std::vector<Layer> upgraded_layers(const schema::Net& file);

// The Input layer that stands for the net-level `input` fields.
Layer upgraded_inputs(const schema::Net& file);

}  // namespace lamina::caffe
