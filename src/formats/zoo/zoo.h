#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/tensorflow/definition.h"

namespace lamina::zoo {

std::vector<std::string> names();  // each as "zoo:NAME"

// A built-in network, as Caffe prototxt or a TensorFlow graph. Throws, listing them, on any other
// name.
std::variant<std::string, tensorflow::Definition> definition(std::string_view name);

}  // namespace lamina::zoo
