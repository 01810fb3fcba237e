#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/network.h"
#include "image/filter.h"
#include "image/picture.h"
#include "image/preprocess_options.h"

namespace lamina {

// How pictures become a model's input: resize, crop the centre, then compute
// (pixel * scale - mean) / deviation from pixels in 0..255.
struct Recipe {
  std::string source;  // the preset or the file that gave it

  std::optional<Extent> resize;
  bool keep_aspect = false;  // the picture then covers `resize`, and one side may be longer
  Interpolation interpolation = Interpolation::bilinear;
  std::optional<Extent> crop;
  bool crop_rounds_to_even = false;  // half a margin, as in torchvision; others round it down

  bool bgr = false;
  double scale = 1;
  std::vector<float> mean{0};  // one value, or one for each channel in the model's order
  std::vector<float> deviation{1};
  std::optional<Tensor> mean_picture;  // 1xCxHxW, a further mean for each pixel before the crop

  // Of every result, unless that depends on the picture.
  std::optional<Extent> extent() const { return crop || keep_aspect ? crop : resize; }
};

// The longest side that an option or a model's file may ask for.
inline constexpr int64_t kMaxSide = 16384;

Interpolation parse_interpolation(const std::string& name);
std::string describe(const Recipe& recipe);

// In the functions below, `taken` is the size of the model's input, unless that is free.

// The options' preset or else the model's files, with the other options applied. Nothing is
// guessed: with neither, it throws and names the presets.
Recipe choose_recipe(const NetworkInfo& network, std::optional<Extent> taken,
                     const PreprocessOptions& options);

// From a transform_param, or a mean.binaryproto beside the model.
std::optional<Recipe> read_caffe_recipe(const NetworkInfo& network, std::optional<Extent> taken);

// From Hugging Face's preprocessor_config.json or timm's config.json in `folder`.
std::optional<Recipe> read_config_recipe(const std::filesystem::path& folder,
                                         std::optional<Extent> taken);

}  // namespace lamina
