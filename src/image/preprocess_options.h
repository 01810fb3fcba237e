#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lamina {

// What the user said about preprocessing. The preset, or else the model's own files, give the
// recipe, and each other field that is set replaces one part of it.
struct PreprocessOptions {
  std::string preset;
  std::string resize;         // "256" for the shorter side, "HEIGHTxWIDTH", or "none"
  std::string crop;           // "224", "HEIGHTxWIDTH", or "none"
  std::string interpolation;  // one of kInterpolationNames
  std::string channel_order;  // "rgb" or "bgr"
  // A value is (pixel * scale - mean) / deviation, from pixels in 0..255.
  std::optional<float> scale;
  std::vector<float> mean;  // one value, or one for each channel in the model's order
  std::vector<float> deviation;
  std::string fallback;  // the preset for a model whose files say nothing

  bool operator==(const PreprocessOptions&) const = default;
};

}  // namespace lamina
