#include "formats/layer_names.h"

#include <fmt/core.h>

namespace lamina {

std::string name_layers(const std::vector<std::string>& layers) {
  constexpr size_t kNamed = 3;
  std::string names = layers.size() == 1 ? "layer" : "layers";
  for (size_t index = 0; index < std::min(layers.size(), kNamed); ++index) {
    names += fmt::format("{} '{}'", index == 0 ? "" : ",", layers[index]);
  }
  if (layers.size() > kNamed) names += fmt::format(" and {} more", layers.size() - kNamed);
  return names;
}

}  // namespace lamina
