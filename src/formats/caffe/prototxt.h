#pragma once

#include <string_view>

#include "formats/caffe/net.h"

namespace lamina::caffe {

// Reads a network definition in the current or the V1 syntax, and keeps its TEST phase.
Net parse_prototxt(std::string_view text);

}  // namespace lamina::caffe
