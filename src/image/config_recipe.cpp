#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/limits.h"
#include "core/mapped_file.h"
#include "image/recipe.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

bool has(const json& config, const char* key) {
  return config.contains(key) && !config.at(key).is_null();
}

template <class T>
T get(const json& config, const char* key) {
  if (!has(config, key)) fail("'{}' is missing", key);
  try {
    return config.at(key).get<T>();
  } catch (const json::type_error&) {
    fail("'{}' has the wrong type ({})", key, config.at(key).type_name());
  }
}

template <class T>
T get_or(const json& config, const char* key, const T& fallback) {
  return has(config, key) ? get<T>(config, key) : fallback;
}

std::vector<float> get_channels(const json& config, const char* key) {
  if (has(config, key) && config.at(key).is_number()) return {get<float>(config, key)};
  return get<std::vector<float>>(config, key);
}

Extent checked_extent(double height, double width) {
  const auto fits = [](double side) { return side >= 1 && side <= kMaxSide; };
  if (!fits(height) || !fits(width)) {
    fail("it asks for size {}x{}, expected sides from 1 to {}", height, width, kMaxSide);
  }
  return {static_cast<int64_t>(height), static_cast<int64_t>(width)};
}

// The size of which `crop` is the given share.
Extent before_crop(Extent crop, double share) {
  return checked_extent(crop.height / share, crop.width / share);
}

Extent get_extent(const json& config, const char* key) {
  const auto square = [](double side) { return checked_extent(side, side); };
  if (!has(config, key) || !config.at(key).is_object()) return square(get<double>(config, key));
  const json& size = config.at(key);
  if (has(size, "longest_edge")) fail("'longest_edge' is not supported");
  if (has(size, "shortest_edge")) return square(get<double>(size, "shortest_edge"));
  return checked_extent(get<double>(size, "height"), get<double>(size, "width"));
}

void refuse_unknown_steps(const json& config) {
  static constexpr std::array<std::string_view, 6> kKnown{
      "do_resize",    "do_center_crop", "do_rescale",
      "do_normalize", "do_convert_rgb", "do_flip_channel_order"};
  for (const auto& [key, value] : config.items()) {
    const bool is_step = key.starts_with("do_") || key == "rescale_offset" ||
                         key == "include_top" || key == "keep_aspect_ratio";
    const bool is_known = std::find(kKnown.begin(), kKnown.end(), key) != kKnown.end() ||
                          key == "do_reduce_labels";  // which leaves the picture alone
    if (is_step && !is_known && value == true) fail("'{}' is not supported", key);
  }
}

void read_hugging_face_geometry(const json& config, Recipe& recipe) {
  if (get_or(config, "do_center_crop", false)) recipe.crop = get_extent(config, "crop_size");
  if (!get_or(config, "do_resize", true)) return;
  const int resample = get_or(config, "resample", 2);
  if (resample != 2 && resample != 3) {
    fail("'resample' is {}, expected 2 (bilinear) or 3 (bicubic)", resample);
  }
  recipe.interpolation = resample == 2 ? Interpolation::bilinear : Interpolation::bicubic;
  const Extent size = get_extent(config, "size");
  recipe.resize = size;
  // A bare number is the shorter side where a crop follows, and otherwise both sides.
  const json& stated = config.at("size");
  recipe.keep_aspect = stated.is_number() ? recipe.crop.has_value() : has(stated, "shortest_edge");
  if (!has(config, "crop_pct")) return;
  if (!recipe.crop) {
    // ConvNeXt's processor, which ResNets share, crops below 384 and stretches from there on.
    recipe.keep_aspect = size.height < 384;
    if (!recipe.keep_aspect) return;
    recipe.crop = size;
  }
  recipe.resize = before_crop(size, get<double>(config, "crop_pct"));
}

std::optional<Recipe> hugging_face_recipe(const json& config, std::optional<Extent> /*taken*/) {
  refuse_unknown_steps(config);
  Recipe recipe{.bgr = get_or(config, "do_flip_channel_order", false)};
  read_hugging_face_geometry(config, recipe);
  if (get_or(config, "do_rescale", true)) {
    recipe.scale = get_or(config, "rescale_factor", 1.0 / 255);
  }
  if (get_or(config, "do_normalize", has(config, "image_mean"))) {
    recipe.mean = get_channels(config, "image_mean");
    recipe.deviation = get_channels(config, "image_std");
  }
  return recipe;
}

Extent timm_extent(const json& config, const char* key) {
  const auto size = get<std::array<double, 3>>(config, key);
  return checked_extent(size[1], size[2]);
}

std::optional<Recipe> timm_recipe(const json& file, std::optional<Extent> taken) {
  if (!has(file, "pretrained_cfg")) return std::nullopt;
  const json& config = file.at("pretrained_cfg");
  const Extent trained = timm_extent(config, "input_size");
  const Extent crop = taken.value_or(trained);
  auto share = get<double>(config, "crop_pct");
  if (crop != trained && has(config, "test_input_size") &&
      crop == timm_extent(config, "test_input_size")) {
    share = get_or(config, "test_crop_pct", share);
  }
  const auto mode = get_or<std::string>(config, "crop_mode", "center");
  if (mode != "center" && mode != "squash") {
    fail("'crop_mode' is '{}', expected center or squash", mode);
  }
  return Recipe{.resize = before_crop(crop, share),
                .keep_aspect = mode == "center",
                .interpolation = parse_interpolation(get<std::string>(config, "interpolation")),
                .crop = crop,
                .crop_rounds_to_even = true,
                .scale = 1.0 / 255,
                .mean = get_channels(config, "mean"),
                .deviation = get_channels(config, "std")};
}

}  // namespace

std::optional<Recipe> read_config_recipe(const fs::path& folder, std::optional<Extent> taken) {
  for (const auto& [name, read] : {std::pair{"preprocessor_config.json", &hugging_face_recipe},
                                   std::pair{"config.json", &timm_recipe}}) {
    const fs::path path = folder / name;
    if (!fs::exists(path)) continue;
    const auto file = MappedFile::open(path);
    try {
      std::optional<Recipe> recipe =
          read(json::parse(at_most(kMaxSettingsBytes, file->bytes())), taken);
      if (recipe) recipe->source = path.string();
      return recipe;
    } catch (const std::exception& error) {
      fail("{}: {}; --preprocess overrides this file", path.string(), error.what());
    }
  }
  return std::nullopt;
}

}  // namespace lamina
