#include "serve/deepdetect/preprocessing.h"

#include "core/error.h"
#include "profile/text.h"

namespace lamina::serve {
namespace {

constexpr int64_t kUsualSide = 224;

std::optional<std::filesystem::path> mean_picture_of(const NetworkInfo& network) {
  if (network.transform && network.transform->mean_file) return network.transform->mean_file;
  const std::filesystem::path beside = network.path.parent_path() / "mean.binaryproto";
  std::error_code ignored;
  return network.format == "caffe" && exists(beside, ignored) ? std::optional(beside)
                                                              : std::nullopt;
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

// The network's transform_param works on what DeepDetect gives it, so the two means add up.
std::vector<float> caffe_mean(const NetworkInfo& network, std::vector<float> mean) {
  if (mean_picture_of(network)) return {};
  std::vector<float> own =
      network.transform ? network.transform->mean_values : std::vector<float>();
  if (mean.size() < own.size()) std::swap(mean, own);
  if (own.size() > 1 && own.size() != mean.size())
    fail("the mean has {} values, expected {}", mean.size(), own.size());
  for (size_t i = 0; i < mean.size() && !own.empty(); ++i) mean[i] += own[i % own.size()];
  return mean;
}

void set_colours(PreprocessOptions& options, const NetworkInfo& network, InputSettings settings) {
  if (settings.library == Library::caffe) {
    settings = {.rgb = settings.rgb.value_or(false), .mean = caffe_mean(network, settings.mean)};
  } else if (settings.library == Library::tensorflow) {
    if (settings.mean.empty()) settings.mean = {128};
    if (settings.deviation.empty()) settings.deviation = {128};
    settings.rgb = true;
  }
  if (settings.rgb) options.channel_order = *settings.rgb ? "rgb" : "bgr";
  if (settings.scale) options.scale = settings.scale;
  if (!settings.mean.empty()) options.mean = settings.mean;
  if (!settings.deviation.empty()) options.deviation = settings.deviation;
  if (settings.scale || !settings.mean.empty() || !settings.deviation.empty())
    options.fallback = "raw";
}

bool follows_deepdetect(const NetworkInfo& network, const InputSettings& settings) {
  return settings.library != Library::own && settings.base.preset.empty() &&
         !network.takes_raw_pixels;
}

}  // namespace

PicturePlan plan_pictures(const NetworkInfo& network, const std::vector<TensorInfo>& inputs,
                          const InputSettings& settings, bool has_own_recipe) {
  if (inputs.size() != 1 || inputs[0].shape.size() != 4) {
    fail("the model takes {}, not one picture; send it tensors at /v2", format_tensors(inputs));
  }
  PicturePlan plan{inputs[0], settings.base};
  const bool is_usual = follows_deepdetect(network, settings) && !has_own_recipe;
  const bool has_size =
      settings.width || settings.height || settings.crop_width > 0 || settings.crop_height > 0;
  if (has_size || (is_usual && !mean_picture_of(network))) set_size(plan, network, settings);
  if (settings.interpolation || is_usual)
    plan.options.interpolation = settings.interpolation.value_or("opencv-cubic");
  if (!has_own_recipe || settings.library == Library::own) {
    InputSettings colours = settings;
    if (!is_usual) colours.library = Library::own;
    set_colours(plan.options, network, colours);
  }
  return plan;
}

Preprocessor make_preprocessor(const ServedModel& model, const InputSettings& settings) {
  NetworkInfo network = model.session.info();
  PicturePlan plan = plan_pictures(network, model.session.inputs(), settings, model.has_own_recipe);
  if (follows_deepdetect(network, settings)) {
    plan.options.fallback = "raw";
    if (network.transform) network.transform->mean_file = mean_picture_of(network);
  }
  Preprocessor preprocessor(network, plan.input, plan.options);
  if (const bool is_grey = preprocessor.channels() == 1;
      settings.grey.value_or(is_grey) != is_grey) {
    fail("parameters.input.bw is {}, but the model takes {} pictures", !is_grey,
         is_grey ? "grey" : "colour");
  }
  return preprocessor;
}

}  // namespace lamina::serve
