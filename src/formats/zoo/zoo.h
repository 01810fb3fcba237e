#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "formats/tensorflow/definition.h"

namespace lamina::zoo {

// A built-in network, as Caffe prototxt or a TensorFlow graph. Throws, listing them, on any other
// name.
std::variant<std::string, tensorflow::Definition> definition(std::string_view name);

}  // namespace lamina::zoo
