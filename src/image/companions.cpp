#include "image/companions.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/mapped_file.h"
#include "core/replace_file.h"
#include "formats/npy.h"
#include "image/labels.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kLabels = ".labels.txt";
constexpr const char* kRecipe = ".preprocess.json";
constexpr const char* kMean = ".mean.npy";

fs::path companion(fs::path model, const char* ending) { return model.replace_extension(ending); }

fs::path companion(const NetworkInfo& network, const char* ending) {
  return companion(network.weights.empty() ? network.path : network.weights, ending);
}

bool has_companion(const NetworkInfo& network, const char* ending) {
  std::error_code ignored;
  return !(network.weights.empty() && network.path.empty()) &&
         fs::exists(companion(network, ending), ignored);
}

json to_json(const std::optional<Extent>& extent) {
  return extent ? json::array({extent->height, extent->width}) : json();
}

std::optional<Extent> to_extent(const json& sides) {
  if (sides.is_null()) return std::nullopt;
  return Extent{sides.at(0), sides.at(1)};
}

}  // namespace

void write_companions(const fs::path& model, const Recipe& recipe,
                      const std::vector<std::string>& labels) {
  std::string lines;
  for (const std::string& label : labels) lines += label + '\n';
  if (!labels.empty()) replace_file(companion(model, kLabels), lines);
  if (recipe.mean_picture) write_npy(companion(model, kMean), *recipe.mean_picture);
  const json file{
      {"resize", to_json(recipe.resize)},
      {"keep_aspect", recipe.keep_aspect},
      {"interpolation", recipe.interpolation == Interpolation::bicubic ? "bicubic" : "bilinear"},
      {"crop", to_json(recipe.crop)},
      {"crop_rounds_to_even", recipe.crop_rounds_to_even},
      {"bgr", recipe.bgr},
      {"scale", recipe.scale},
      {"mean", recipe.mean},
      {"std", recipe.deviation},
      {"mean_picture", recipe.mean_picture.has_value()},
  };
  replace_file(companion(model, kRecipe), file.dump(2) + '\n');
}

std::optional<Recipe> read_companion_recipe(const NetworkInfo& network) {
  if (!has_companion(network, kRecipe)) return std::nullopt;
  const fs::path path = companion(network, kRecipe);
  try {
    const json file = json::parse(MappedFile::open(path)->bytes());
    Recipe recipe{.source = path.string(),
                  .resize = to_extent(file.at("resize")),
                  .keep_aspect = file.at("keep_aspect"),
                  .interpolation = parse_interpolation(file.at("interpolation")),
                  .crop = to_extent(file.at("crop")),
                  .crop_rounds_to_even = file.at("crop_rounds_to_even"),
                  .bgr = file.at("bgr"),
                  .scale = file.at("scale"),
                  .mean = file.at("mean").get<std::vector<float>>(),
                  .deviation = file.at("std").get<std::vector<float>>()};
    if (file.at("mean_picture").get<bool>()) {
      recipe.mean_picture = read_npy(companion(network, kMean));
    }
    return recipe;
  } catch (const std::exception& error) {
    fail("{}: {}; --preprocess overrides this file", path.string(), error.what());
  }
}

std::vector<std::string> read_companion_labels(const NetworkInfo& network) {
  if (!has_companion(network, kLabels)) return {};
  return read_labels(companion(network, kLabels));
}

}  // namespace lamina
