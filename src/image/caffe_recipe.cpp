#include "core/error.h"
#include "formats/caffe/blob_file.h"
#include "image/recipe.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

// Caffe resolves the path from wherever it was started, and models move.
fs::path find_mean_file(const fs::path& written, const fs::path& folder) {
  for (const fs::path& path : {folder / written, folder / written.filename(), written}) {
    if (std::error_code error; fs::exists(path, error)) return path;
  }
  fail("the mean_file {} is missing; put it beside the model, or give --preprocess",
       written.string());
}

// A mean picture has the size that the training pictures were stretched to.
void use_mean_picture(Recipe& recipe, const fs::path& path, std::optional<Extent> taken) {
  const Tensor mean = read_caffe_blob(path);
  if (mean.shape().size() != 4 || mean.shape()[0] != 1 || mean.size() == 0) {
    fail("{} has shape {}, expected 1xCxHxW", path.string(), to_string(mean.shape()));
  }
  recipe.mean_picture = mean;
  if (!recipe.resize) recipe.resize = Extent{mean.shape()[2], mean.shape()[3]};
  if (!recipe.crop && recipe.resize != taken) recipe.crop = taken;
}

}  // namespace

std::optional<Recipe> read_caffe_recipe(const NetworkInfo& network, std::optional<Extent> taken) {
  const fs::path folder = network.path.parent_path();
  if (!network.transform) {
    const fs::path path = folder / "mean.binaryproto";
    if (network.format != "caffe" || !fs::exists(path)) return std::nullopt;
    Recipe recipe{.source = path.string(), .bgr = true};
    use_mean_picture(recipe, path, taken);
    return recipe;
  }
  const CaffeTransform& transform = *network.transform;
  Recipe recipe{.source = "transform_param", .bgr = true, .deviation = {1 / transform.scale}};
  if (const auto [height, width] = transform.resize; height > 0 && width > 0) {
    recipe.resize = Extent{height, width};
  }
  if (transform.crop_size > 0) recipe.crop = Extent{transform.crop_size, transform.crop_size};
  if (!transform.mean_values.empty()) recipe.mean = transform.mean_values;
  if (transform.mean_file) {
    use_mean_picture(recipe, find_mean_file(*transform.mean_file, folder), taken);
  }
  return recipe;
}

}  // namespace lamina
