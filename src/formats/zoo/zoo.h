#pragma once

#include <string>
#include <string_view>

namespace lamina::zoo {

// The definition of a built-in network, as Caffe prototxt. Throws, listing them, on any other name.
std::string prototxt(std::string_view name);

}  // namespace lamina::zoo
