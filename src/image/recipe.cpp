#include "image/recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cmath>

#include "core/error.h"
#include "image/companions.h"

namespace lamina {
namespace {

constexpr std::string_view kPresets = "imagenet, inception, caffe, unit or raw";

// The usual evaluation of a classifier, which looks at the central seven eighths.
Recipe central_crop(Extent crop, std::vector<float> mean, std::vector<float> deviation) {
  return {.resize = Extent{std::llround(crop.height / 0.875), std::llround(crop.width / 0.875)},
          .keep_aspect = true,
          .crop = crop,
          .crop_rounds_to_even = true,
          .scale = 1.0 / 255,
          .mean = std::move(mean),
          .deviation = std::move(deviation)};
}

Recipe preset(const std::string& name, std::optional<Extent> size) {
  if (name == "imagenet") {
    return central_crop(size.value_or(Extent{224, 224}), {0.485F, 0.456F, 0.406F},
                        {0.229F, 0.224F, 0.225F});
  }
  if (name == "inception") return central_crop(size.value_or(Extent{299, 299}), {0.5F}, {0.5F});
  if (name == "caffe") return {.bgr = true, .mean = {104, 117, 123}};
  if (name == "unit") return {.scale = 1.0 / 255};
  if (name == "raw") return {};
  fail("unknown preset '{}' for --preprocess, expected {}", name, kPresets);
}

std::optional<Extent> parse_extent(std::string_view option, std::string_view text) {
  if (text.empty() || text == "none") return std::nullopt;
  const auto parse_side = [&](std::string_view digits) {
    int64_t side = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), side).ptr;
    if (end != digits.data() + digits.size() || side < 1 || side > kMaxSide) {
      fail("{} is '{}', expected SIDE, HEIGHTxWIDTH or none, with sides from 1 to {}", option, text,
           kMaxSide);
    }
    return side;
  };
  const size_t cross = text.find('x');
  const int64_t height = parse_side(text.substr(0, cross));
  return Extent{height, cross == text.npos ? height : parse_side(text.substr(cross + 1))};
}

Recipe base_recipe(const NetworkInfo& network, std::optional<Extent> size,
                   const PreprocessOptions& options) {
  const auto named = [&](const std::string& name) {
    Recipe recipe = preset(name, size);
    recipe.source = "preset " + name;
    return recipe;
  };
  if (!options.preset.empty()) return named(options.preset);
  if (network.takes_raw_pixels) return {.source = "the model's own steps"};
  std::optional<Recipe> recipe = read_companion_recipe(network);
  if (!recipe) recipe = read_caffe_recipe(network, size);
  if (!recipe && !network.path.empty()) {
    recipe = read_config_recipe(network.path.parent_path(), size);
  }
  if (!recipe && !options.fallback.empty()) return named(options.fallback);
  if (!recipe) {
    fail("the model's files do not say how to prepare a picture; give --preprocess {}", kPresets);
  }
  return *recipe;
}

void apply_options(Recipe& recipe, const PreprocessOptions& options) {
  if (!options.resize.empty()) {
    recipe.resize = parse_extent("--resize", options.resize);
    recipe.keep_aspect = recipe.resize && options.resize.find('x') == std::string::npos;
  }
  if (!options.crop.empty()) recipe.crop = parse_extent("--crop", options.crop);
  if (!options.interpolation.empty()) {
    recipe.interpolation = parse_interpolation(options.interpolation);
  }
  if (const std::string& order = options.channel_order; !order.empty()) {
    if (order != "rgb" && order != "bgr") fail("--channels is '{}', expected rgb or bgr", order);
    if (recipe.bgr != (order == "bgr")) {  // each colour keeps its own mean and deviation
      std::reverse(recipe.mean.begin(), recipe.mean.end());
      std::reverse(recipe.deviation.begin(), recipe.deviation.end());
    }
    recipe.bgr = order == "bgr";
  }
  if (options.scale) recipe.scale = *options.scale;
  if (!options.mean.empty()) {
    recipe.mean = options.mean;
    recipe.mean_picture.reset();
  }
  if (!options.deviation.empty()) recipe.deviation = options.deviation;
}

// Fills in the steps that nobody spoke of, so that pictures reach the size that the model takes.
void fit(Recipe& recipe, Extent taken, const PreprocessOptions& options) {
  if (!recipe.crop && options.crop.empty()) {
    if (!recipe.resize && options.resize.empty()) {
      recipe.resize = taken;
    } else if (recipe.resize && !options.resize.empty() && recipe.extent() != taken) {
      recipe.crop = taken;
    }
  }
  if (recipe.extent().value_or(taken) != taken) {
    fail("{} gives {} pictures, but the model takes {}; change --resize, --crop or --shape",
         recipe.source, to_string(*recipe.extent()), to_string(taken));
  }
}

std::string describe_resize(const Recipe& recipe) {
  if (!recipe.resize) return "no resizing";
  return fmt::format("{} resize to {}{}", name_of(recipe.interpolation),
                     recipe.keep_aspect ? "cover " : "", to_string(*recipe.resize));
}

}  // namespace

Interpolation parse_interpolation(const std::string& name) {
  const auto* found = std::find(kInterpolationNames.begin(), kInterpolationNames.end(), name);
  if (found == kInterpolationNames.end()) {
    fail("the interpolation is '{}', expected one of {}", name,
         fmt::join(kInterpolationNames, ", "));
  }
  return static_cast<Interpolation>(found - kInterpolationNames.begin());
}

std::string describe(const Recipe& recipe) {
  return fmt::format(
      "{}: {}{}, {}, scale {:g}, mean {}, std {:g}", recipe.source, describe_resize(recipe),
      recipe.crop ? ", centre crop " + to_string(*recipe.crop) : "", recipe.bgr ? "BGR" : "RGB",
      recipe.scale,
      recipe.mean_picture ? "picture" : fmt::format("{:g}", fmt::join(recipe.mean, ",")),
      fmt::join(recipe.deviation, ","));
}

Recipe choose_recipe(const NetworkInfo& network, std::optional<Extent> taken,
                     const PreprocessOptions& options) {
  Recipe recipe =
      base_recipe(network, taken ? taken : parse_extent("--crop", options.crop), options);
  apply_options(recipe, options);
  if (taken) fit(recipe, *taken, options);
  return recipe;
}

}  // namespace lamina
