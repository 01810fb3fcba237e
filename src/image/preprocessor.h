#pragma once

#include <array>
#include <filesystem>

#include "image/recipe.h"
#include "image/resize.h"

namespace lamina {

// The part of a picture that a model sees.
struct Framing {
  Extent resized;
  Region region;
  bool mirrored = false;
};

// Both take the shape of an input for pictures, NCHW or NHWC. Its size may be free.
std::optional<Extent> extent_of(const Shape& input);
Shape with_extent(Shape input, Extent extent);

// Turns pictures into one input of a model. Safe to use from several threads.
class Preprocessor {
 public:
  // Throws unless the input is float32, NCHW or NHWC, with one or three channels.
  Preprocessor(const NetworkInfo& network, const TensorInfo& input,
               const PreprocessOptions& options);

  const Recipe& recipe() const { return recipe_; }
  int64_t channels() const { return channels_; }
  bool has_channels_last() const { return channels_last_; }

  // Of a batch of one, unless that depends on the picture.
  std::optional<Shape> shape() const;

  // The recipe's own, which training varies.
  Framing framing(Extent picture) const;

  // The pixel that these values of the model's channels stand for. Grey is given three times.
  Pixel restore(std::array<float, 3> values) const;

  // Each gives a batch of one.
  Tensor prepare(const Picture& picture) const;
  Tensor prepare(const Picture& picture, const Framing& framing) const;
  Tensor load(const std::filesystem::path& path) const;

 private:
  Shape shape_for(Extent extent) const;
  void check_recipe() const;
  Tensor normalize(const Picture& picture, const Region& region) const;

  bool channels_last_ = false;
  int64_t channels_ = 3;
  Recipe recipe_;
};

}  // namespace lamina
