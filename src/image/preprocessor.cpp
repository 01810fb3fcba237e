#include "image/preprocessor.h"

#include <cmath>

#include "core/error.h"

namespace lamina {
namespace {

bool counts_colours(int64_t dim) { return dim == 1 || dim == 3; }

bool is_channels_last(const Shape& dims) {
  return !counts_colours(dims[1]) && counts_colours(dims[3]);
}

// ITU-R 601 luma in 16-bit fixed point.
Picture to_grey(const Picture& picture) {
  Picture grey(picture.extent());
  const Pixel* from = picture.row(0);
  for (Pixel& pixel : grey.pixels()) {
    const uint8_t luma =
        (19595 * from->red + 38470 * from->green + 7471 * from->blue + 32768) >> 16;
    pixel = {luma, luma, luma, 0};
    ++from;
  }
  return grey;
}

Extent resized_extent(const Recipe& recipe, Extent picture) {
  if (!recipe.resize || !recipe.keep_aspect) return recipe.resize.value_or(picture);
  const auto [height, width] = *recipe.resize;
  // torchvision rounds the longer side down. Only timm covers an oblong, and rounds to nearest.
  const auto scaled = [square = height == width](int64_t side, int64_t to, int64_t from) {
    return (side * to + (square ? 0 : from / 2)) / from;
  };
  if (picture.height * width <= picture.width * height) {
    return {height, scaled(picture.width, height, picture.height)};
  }
  return {scaled(picture.height, width, picture.width), width};
}

Region central_region(const Recipe& recipe, Extent resized) {
  const Extent crop = recipe.crop.value_or(resized);
  if (crop.height > resized.height || crop.width > resized.width) {
    fail("cannot crop {} out of {}; give a --resize that is large enough", to_string(crop),
         to_string(resized));
  }
  const auto half = [&](int64_t margin) {
    return margin / 2 + (recipe.crop_rounds_to_even && margin % 4 == 3 ? 1 : 0);
  };
  return {half(resized.height - crop.height), half(resized.width - crop.width), crop};
}

float of_channel(const std::vector<float>& values, int64_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

}  // namespace

std::optional<Extent> extent_of(const Shape& input) {
  const size_t axis = is_channels_last(input) ? 1 : 2;
  if (input[axis] == kFreeDim || input[axis + 1] == kFreeDim) return std::nullopt;
  return Extent{input[axis], input[axis + 1]};
}

Shape with_extent(Shape input, Extent extent) {
  const size_t axis = is_channels_last(input) ? 1 : 2;
  input[axis] = extent.height;
  input[axis + 1] = extent.width;
  return input;
}

Preprocessor::Preprocessor(const NetworkInfo& network, const TensorInfo& input,
                           const PreprocessOptions& options) {
  const Shape& dims = input.shape;
  if (input.dtype != DType::f32 || dims.size() != 4 ||
      !(counts_colours(dims[1]) || counts_colours(dims[3]) || dims[1] == kFreeDim)) {
    fail("input '{}' is {} {}; a picture needs float32 NxCxHxW or NxHxWxC with 1 or 3 channels",
         input.name, to_string(input.dtype), to_string(dims));
  }
  channels_last_ = is_channels_last(dims);
  channels_ = dims[channels_last_ ? 3 : 1] == 1 ? 1 : 3;
  recipe_ = choose_recipe(network, extent_of(dims), options);
  with_context(recipe_.source, [&] { check_recipe(); });
}

void Preprocessor::check_recipe() const {
  for (const auto& [name, values] : {std::pair{"mean", recipe_.mean}, {"std", recipe_.deviation}}) {
    if (values.size() != 1 && std::ssize(values) != channels_) {
      fail("the {} has {} values, but the model takes {}", name, values.size(),
           channels_ == 1 ? "grey pictures" : "3 channels");
    }
  }
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const float deviation = of_channel(recipe_.deviation, channel);
    if (!std::isnormal(deviation) ||
        !std::isfinite(recipe_.scale + of_channel(recipe_.mean, channel))) {
      fail("the scale, mean and std must be finite, and the std not 0");
    }
  }
  for (const auto& extent : {recipe_.resize, recipe_.crop}) {
    if (extent && (std::min(extent->height, extent->width) < 1 ||
                   std::max(extent->height, extent->width) > kMaxSide)) {
      fail("it asks for size {}, expected sides from 1 to {}", to_string(*extent), kMaxSide);
    }
  }
  const bool stretches = recipe_.resize && !recipe_.keep_aspect;
  if (stretches) central_region(recipe_, *recipe_.resize);
  if (const auto& mean = recipe_.mean_picture) {
    if (!stretches ||
        mean->shape() != Shape{1, channels_, recipe_.resize->height, recipe_.resize->width}) {
      fail("the mean picture is {}, which is not the size of the resized pictures; give --mean",
           to_string(mean->shape()));
    }
  }
}

Shape Preprocessor::shape_for(Extent extent) const {
  if (channels_last_) return {1, extent.height, extent.width, channels_};
  return {1, channels_, extent.height, extent.width};
}

std::optional<Shape> Preprocessor::shape() const {
  if (const auto extent = recipe_.extent()) return shape_for(*extent);
  return std::nullopt;
}

Tensor Preprocessor::normalize(const Picture& picture, const Region& region) const {
  const auto [height, width] = region.extent;
  Tensor tensor = Tensor::uninitialized({DType::f32, shape_for(region.extent)});
  const int64_t step = channels_last_ ? channels_ : 1;
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const auto scale = static_cast<float>(recipe_.scale);
    const float mean = of_channel(recipe_.mean, channel);
    const float deviation = of_channel(recipe_.deviation, channel);
    const int64_t colour = recipe_.bgr ? 2 - channel : channel;
    float* out = &tensor.mutable_values<float>()[channel * (channels_last_ ? 1 : height * width)];
    for (int64_t y = 0; y < height; ++y, out += width * step) {
      const uint8_t* in = reinterpret_cast<const uint8_t*>(picture.row(y)) + colour;
      for (int64_t x = 0; x < width; ++x) {
        out[x * step] = (in[x * sizeof(Pixel)] * scale - mean) / deviation;
      }
      if (const auto& means = recipe_.mean_picture) {
        const int64_t row = channel * means->shape()[2] + region.top + y;
        const float* local = &means->values<float>()[row * means->shape()[3] + region.left];
        for (int64_t x = 0; x < width; ++x) out[x * step] -= local[x] / deviation;
      }
    }
  }
  return tensor;
}

Framing Preprocessor::framing(Extent picture) const {
  const Extent resized = resized_extent(recipe_, picture);
  return {resized, central_region(recipe_, resized)};
}

Pixel Preprocessor::restore(std::array<float, 3> values) const {
  const auto level = [&](int64_t colour) -> uint8_t {
    const int64_t channel = recipe_.bgr ? 2 - colour : colour;
    const double value = (values[channel] * of_channel(recipe_.deviation, channel) +
                          of_channel(recipe_.mean, channel)) /
                         recipe_.scale;
    return value > 0 ? std::lround(std::min(value, 255.0)) : 0;
  };
  return {level(0), level(1), level(2), 0};
}

Tensor Preprocessor::prepare(const Picture& picture) const {
  return prepare(picture, framing(picture.extent()));
}

Tensor Preprocessor::prepare(const Picture& picture, const Framing& framing) const {
  const Picture source = channels_ == 1 ? to_grey(picture) : picture;
  Picture part = resize(source, framing.resized, framing.region, recipe_.interpolation);
  for (int64_t y = 0; framing.mirrored && y < part.extent().height; ++y) {
    std::reverse(part.row(y), part.row(y) + part.extent().width);
  }
  return normalize(part, framing.region);
}

Tensor Preprocessor::load(const std::filesystem::path& path) const {
  const Picture picture = read_picture(path);
  return with_context(path.string(), [&] { return prepare(picture); });
}

}  // namespace lamina
