#pragma once

#include "formats/network.h"
#include "formats/tensorflow/definition.h"

namespace lamina::tensorflow {

// `origin` gives the network's name, format and path.
std::unique_ptr<Network> open(Definition definition, NetworkInfo origin, OpenOptions options);

}  // namespace lamina::tensorflow
