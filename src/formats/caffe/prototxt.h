#pragma once

#include <string_view>

#include "formats/caffe/net.h"

namespace lamina::caffe {

// Reads a network definition in the current or the V1 syntax, and keeps the layers of one phase.
// A solver may add a `state` to the file's own.
Net parse_prototxt(std::string_view text, schema::Phase phase = schema::TEST,
                   const schema::State& state = {});

}  // namespace lamina::caffe
