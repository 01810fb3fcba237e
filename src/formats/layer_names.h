#pragma once

#include <string>
#include <vector>

namespace lamina {

// For messages: "layer 'a'", or "layers 'a', 'b', 'c' and 4 more".
std::string name_layers(const std::vector<std::string>& layers);

}  // namespace lamina
