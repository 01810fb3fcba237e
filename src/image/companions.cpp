#include "image/companions.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/limits.h"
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
constexpr const char* kLabelsKey = "lamina.labels";
constexpr const char* kRecipeKey = "lamina.preprocess";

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

json to_json(const Recipe& recipe) {
  return {
      {"resize", to_json(recipe.resize)},
      {"keep_aspect", recipe.keep_aspect},
      {"interpolation", name_of(recipe.interpolation)},
      {"crop", to_json(recipe.crop)},
      {"crop_rounds_to_even", recipe.crop_rounds_to_even},
      {"bgr", recipe.bgr},
      {"scale", recipe.scale},
      {"mean", recipe.mean},
      {"std", recipe.deviation},
      {"mean_picture", recipe.mean_picture.has_value()},
  };
}

Recipe to_recipe(const json& file, std::string source) {
  return {.source = std::move(source),
          .resize = to_extent(file.at("resize")),
          .keep_aspect = file.at("keep_aspect"),
          .interpolation = parse_interpolation(file.at("interpolation")),
          .crop = to_extent(file.at("crop")),
          .crop_rounds_to_even = file.at("crop_rounds_to_even"),
          .bgr = file.at("bgr"),
          .scale = file.at("scale"),
          .mean = file.at("mean").get<std::vector<float>>(),
          .deviation = file.at("std").get<std::vector<float>>()};
}

// Gives what `read` makes of the entry, if the model has it.
template <class Read>
auto from_metadata(const NetworkInfo& network, const char* key, const Read& read)
    -> std::optional<decltype(read(json()))> {
  const auto entry = network.metadata.find(key);
  if (entry == network.metadata.end()) return std::nullopt;
  try {
    return read(json::parse(entry->second));
  } catch (const std::exception& error) {
    fail("{}: metadata '{}': {}", network.path.string(), key, error.what());
  }
}

Recipe stored_recipe(const json& entry) {
  Recipe recipe = to_recipe(entry, "the model's metadata");
  if (entry.at("mean_picture").get<bool>()) {
    const auto shape = entry.at("mean_shape").get<Shape>();
    const auto values = entry.at("mean_values").get<std::vector<float>>();
    if (element_count(shape) != std::ssize(values))
      fail("the mean picture does not fill its shape");
    recipe.mean_picture = Tensor::of(shape, values);
  }
  return recipe;
}

}  // namespace

void write_companions(const fs::path& model, const Recipe& recipe,
                      const std::vector<std::string>& labels) {
  std::string lines;
  for (const std::string& label : labels) lines += label + '\n';
  if (!labels.empty()) replace_file(companion(model, kLabels), lines);
  if (recipe.mean_picture) write_npy(companion(model, kMean), *recipe.mean_picture);
  replace_file(companion(model, kRecipe), to_json(recipe).dump(2) + '\n');
}

std::map<std::string, std::string> companion_metadata(const std::optional<Recipe>& recipe,
                                                      const std::vector<std::string>& labels) {
  std::map<std::string, std::string> metadata;
  if (!labels.empty()) metadata[kLabelsKey] = json(labels).dump();
  if (!recipe) return metadata;
  json entry = to_json(*recipe);
  if (const auto& mean = recipe->mean_picture) {
    entry["mean_shape"] = mean->shape();
    entry["mean_values"] = mean->values<float>();
  }
  metadata[kRecipeKey] = entry.dump();
  return metadata;
}

std::optional<Recipe> read_companion_recipe(const NetworkInfo& network) {
  if (auto recipe = from_metadata(network, kRecipeKey, stored_recipe)) return recipe;
  if (!has_companion(network, kRecipe)) return std::nullopt;
  const fs::path path = companion(network, kRecipe);
  try {
    const json file = json::parse(at_most(kMaxSettingsBytes, MappedFile::open(path)->bytes()));
    Recipe recipe = to_recipe(file, path.string());
    if (file.at("mean_picture").get<bool>()) {
      recipe.mean_picture = read_npy(companion(network, kMean));
    }
    return recipe;
  } catch (const std::exception& error) {
    fail("{}: {}; --preprocess overrides this file", path.string(), error.what());
  }
}

std::vector<std::string> read_companion_labels(const NetworkInfo& network) {
  const auto names = [](const json& entry) { return entry.get<std::vector<std::string>>(); };
  if (auto labels = from_metadata(network, kLabelsKey, names)) return *labels;
  if (!has_companion(network, kLabels)) return {};
  return read_labels(companion(network, kLabels));
}

}  // namespace lamina
