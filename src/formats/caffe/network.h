#pragma once

#include <string_view>

#include "formats/network.h"

namespace lamina::caffe {

// Opens the network that `prototxt` defines. `origin` has its format, its path, and a name for use
// if the text gives none. Without `options.weights`, every blob is seeded.
std::unique_ptr<Network> open(std::string_view prototxt, NetworkInfo origin,
                              const OpenOptions& options);

}  // namespace lamina::caffe
