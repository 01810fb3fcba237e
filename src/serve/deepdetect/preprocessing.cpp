#include "serve/deepdetect/preprocessing.h"

#include <numeric>

#include "core/error.h"
#include "image/companions.h"
#include "profile/text.h"

namespace lamina::serve {
namespace {

constexpr int64_t kUsualSide = 224;

bool has_mean_picture(const NetworkInfo& network) {
  return network.transform && network.transform->mean_file;
}

// DeepDetect stretches a picture, and then takes the centre.
void set_size(PicturePlan& plan, const NetworkInfo& network, const InputSettings& settings) {
  const Extent usual = extent_of(plan.input.shape).value_or(Extent{kUsualSide, kUsualSide});
  const Extent size{settings.height.value_or(usual.height), settings.width.value_or(usual.width)};
  const int64_t own = network.transform ? network.transform->crop_size : 0;
  const auto side = [&](std::optional<int64_t> crop, int64_t whole) {
    return crop.value_or(0) > 0 ? crop.value_or(0) : own > 0 ? own : whole;
  };
  const Extent crop{side(settings.crop_height, size.height), side(settings.crop_width, size.width)};
  if (crop.height > size.height || crop.width > size.width) {
    fail("the crop of {} is larger than the height and width, {}", to_string(crop),
         to_string(size));
  }
  plan.options.resize = to_string(size);
  plan.options.crop = crop == size ? "none" : to_string(crop);
  plan.input.shape = with_extent(plan.input.shape, crop);
}

// Whether the recipe has the sizes that the settings name, as it does after training with them.
bool has_sizes(const Recipe& recipe, const InputSettings& settings) {
  const Extent size = recipe.resize.value_or(Extent{});
  const Extent crop = recipe.crop.value_or(size);
  const auto fits = [](std::optional<int64_t> asked, int64_t side) {
    return asked.value_or(0) == 0 || asked == side;
  };
  return fits(settings.height, size.height) && fits(settings.width, size.width) &&
         fits(settings.crop_height, crop.height) && fits(settings.crop_width, crop.width);
}

// The network's transform_param works on what DeepDetect gives it, so the two means add up.
std::vector<float> caffe_mean(const NetworkInfo& network, std::vector<float> mean) {
  if (has_mean_picture(network)) return {};
  std::vector<float> own =
      network.transform ? network.transform->mean_values : std::vector<float>();
  if (mean.size() < own.size()) std::swap(mean, own);
  if (own.size() > 1 && own.size() != mean.size())
    fail("the mean has {} values, expected {}", mean.size(), own.size());
  for (size_t i = 0; i < mean.size() && !own.empty(); ++i) mean[i] += own[i % own.size()];
  return mean;
}

// A request's numbers are for pixels in 0..255, so none of the model's own may stay beside them.
void set_colours(PreprocessOptions& options, const NetworkInfo& network, InputSettings settings) {
  if (settings.library == Library::tensorflow) {
    if (settings.mean.empty()) settings.mean = {128};
    if (settings.deviation.empty()) settings.deviation = {128};
    settings.rgb = true;
  }
  const bool has_numbers = settings.scale || !settings.mean.empty() || !settings.deviation.empty();
  if (settings.library == Library::caffe) {
    settings = {.rgb = settings.rgb.value_or(false), .mean = caffe_mean(network, settings.mean)};
  } else if (has_numbers && options.preset.empty()) {
    options.scale = 1;
    options.mean = {0};
    options.deviation = {1};
  }
  if (settings.rgb) options.channel_order = *settings.rgb ? "rgb" : "bgr";
  if (settings.scale) options.scale = settings.scale;
  if (!settings.mean.empty()) options.mean = settings.mean;
  if (!settings.deviation.empty()) options.deviation = settings.deviation;
  if (has_numbers) options.fallback = "raw";
}

bool follows_deepdetect(const NetworkInfo& network, const InputSettings& settings) {
  return settings.library != Library::own && settings.base.preset.empty() &&
         !network.takes_raw_pixels;
}

NetworkInfo with_mean_picture(NetworkInfo network, const InputSettings& settings) {
  if (settings.library != Library::caffe || settings.mean_picture.empty()) return network;
  if (!network.transform) network.transform.emplace();
  if (!network.transform->mean_file) network.transform->mean_file = settings.mean_picture;
  return network;
}

void check_grey(const Shape& input, std::optional<bool> asked) {
  const Shape dims = with_extent(input, {2, 2});
  if (const bool is_grey = dims[1] == 1 || dims[3] == 1; asked.value_or(is_grey) != is_grey) {
    fail("parameters.input.bw is {}, but the model takes {} pictures", !is_grey,
         is_grey ? "grey" : "colour");
  }
}

// `has_own_recipe` is for a snapshot, which keeps the colours that it was trained on.
PicturePlan plan_pictures(const NetworkInfo& network, const std::vector<TensorInfo>& inputs,
                          const InputSettings& settings, bool has_own_recipe) {
  if (inputs.size() != 1 || inputs[0].shape.size() != 4) {
    fail("the model takes {}, not one picture; send it tensors at /v2", format_tensors(inputs));
  }
  check_grey(inputs[0].shape, settings.grey);
  PicturePlan plan{inputs[0], settings.base};
  const bool is_usual = follows_deepdetect(network, settings) && !has_own_recipe;
  const bool has_size =
      settings.width || settings.height || settings.crop_width > 0 || settings.crop_height > 0;
  const bool keeps_sizes = has_own_recipe && settings.base.preset.empty() &&
                           has_sizes(read_companion_recipe(network).value_or(Recipe{}), settings);
  if ((has_size && !keeps_sizes) || (is_usual && !has_mean_picture(network)))
    set_size(plan, network, settings);
  if (settings.interpolation || is_usual)
    plan.options.interpolation = settings.interpolation.value_or("opencv-cubic");
  if (!has_own_recipe || settings.library == Library::own) {
    InputSettings colours = settings;
    if (!is_usual) colours.library = Library::own;
    set_colours(plan.options, network, colours);
  }
  return plan;
}

std::vector<float> mean_colour(const Recipe& recipe, const Tensor& picture) {
  const int64_t channels = picture.shape()[1];
  const int64_t pixels = picture.size() / channels;
  std::vector<float> means;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto plane = picture.values<float>().subspan(channel * pixels, pixels);
    means.push_back(recipe.mean[channel % recipe.mean.size()] +
                    static_cast<float>(std::accumulate(plane.begin(), plane.end(), 0.0) / pixels));
  }
  return means;
}

}  // namespace

PicturePlan plan_training_pictures(const NetworkInfo& given, const InputSettings& settings) {
  const NetworkInfo network = with_mean_picture(given, settings);
  PicturePlan plan =
      plan_pictures(network, network.inputs, settings, read_companion_recipe(network).has_value());
  if (!has_mean_picture(network)) return plan;
  const Recipe recipe = Preprocessor(network, plan.input, plan.options).recipe();
  if (recipe.mean_picture && recipe.resize) {
    plan.options.mean = mean_colour(recipe, *recipe.mean_picture);
    plan.options.resize = to_string(*recipe.resize);
  }
  return plan;
}

Preprocessor make_preprocessor(const ServedModel& model, const InputSettings& settings) {
  const NetworkInfo network = with_mean_picture(model.session.info(), settings);
  PicturePlan plan = plan_pictures(network, model.session.inputs(), settings, model.has_own_recipe);
  if (follows_deepdetect(network, settings)) plan.options.fallback = "raw";
  return {network, plan.input, plan.options};
}

}  // namespace lamina::serve
