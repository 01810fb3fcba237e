// Outputs that have something for each pixel: masks and pictures.
#include "core/error.h"
#include "image/decoding.h"

namespace lamina {
namespace {

// A batch of one, as channels of one size.
struct Planes {
  std::span<const float> values;
  int64_t channels;
  Extent extent;
  bool channels_last;

  int64_t cells() const { return extent.height * extent.width; }
  float at(int64_t channel, int64_t cell) const {
    return values[channels_last ? cell * channels + channel : channel * cells() + cell];
  }
};

// The ways to read the output, that of the input's own order first.
std::vector<Planes> readings(const Evidence& evidence) {
  const Shape& dims = evidence.output.shape();
  const std::span<const float> values = evidence.output.values<float>();
  if (values.empty() || dims.size() < 3 || dims.size() > 4 || dims[0] != 1) return {};
  if (dims.size() == 3) return {{values, 1, {dims[1], dims[2]}, false}};
  std::vector<Planes> both{{values, dims[1], {dims[2], dims[3]}, false}};
  if (evidence.preprocessor.has_channels_last()) {
    both.insert(both.begin(), {values, dims[3], {dims[1], dims[2]}, true});
  }
  return both;
}

// One channel holds class numbers, or else the chance or the logit of class 1.
std::vector<int64_t> classes_of(const Planes& planes) {
  std::vector<int64_t> classes(planes.cells());
  if (planes.channels == 1) {
    const auto is_chance = [](float value) { return value >= 0 && value <= 1; };
    const bool are_classes = std::all_of(planes.values.begin(), planes.values.end(), is_class);
    const float middle =
        std::all_of(planes.values.begin(), planes.values.end(), is_chance) ? 0.5F : 0;
    std::transform(planes.values.begin(), planes.values.end(), classes.begin(), [&](float value) {
      return are_classes ? static_cast<int64_t>(value) : static_cast<int64_t>(value > middle);
    });
  }
  for (int64_t channel = 1; channel < planes.channels; ++channel) {
    for (int64_t cell = 0; cell < planes.cells(); ++cell) {
      if (planes.at(channel, cell) > planes.at(classes[cell], cell)) classes[cell] = channel;
    }
  }
  return classes;
}

Mask make_mask(const Evidence& evidence, const Planes& planes) {
  if (planes.channels > 1) evidence.check_classes(planes.channels);
  const auto [height, width] = evidence.framing.region.extent;
  Mask mask{planes.extent, classes_of(planes),
            evidence.in_picture({0, 0, static_cast<double>(width), static_cast<double>(height)})};
  std::map<int64_t, double> counts;
  for (const int64_t index : mask.classes) ++counts[index];
  for (const auto& [index, count] : counts) {
    mask.areas.push_back(
        {index, count / static_cast<double>(planes.cells()), evidence.label(index)});
  }
  std::stable_sort(mask.areas.begin(), mask.areas.end(),
                   [](const RankedClass& a, const RankedClass& b) { return a.score > b.score; });
  return mask;
}

Picture make_picture(const Preprocessor& preprocessor, const Planes& planes) {
  Picture picture(planes.extent);
  int64_t cell = 0;
  for (Pixel& pixel : picture.pixels()) {
    const auto level = [&](int64_t channel) { return planes.at(channel % planes.channels, cell); };
    pixel = preprocessor.restore({level(0), level(1), level(2)});
    ++cell;
  }
  return picture;
}

}  // namespace

// With the input's own size and channels, an output could be a mask or a picture.
std::optional<Mask> find_mask(const Evidence& evidence) {
  const bool is_asked_for = evidence.is_asked_for(Decoding::mask);
  if (!is_asked_for && !evidence.is_asked_for(Decoding::automatic)) return std::nullopt;
  const std::vector<Planes> all = readings(evidence);
  for (const Planes& planes : all) {
    const bool is_clear = evidence.was_integer
                              ? planes.channels == 1
                              : planes.channels != evidence.preprocessor.channels();
    if (planes.extent == evidence.framing.region.extent && (is_clear || is_asked_for)) {
      return make_mask(evidence, planes);
    }
  }
  if (is_asked_for && !all.empty()) return make_mask(evidence, all.front());
  return std::nullopt;
}

std::optional<Picture> find_picture(const Evidence& evidence) {
  const Extent input = evidence.framing.region.extent;
  for (const Planes& planes : readings(evidence)) {
    const int64_t factor = planes.extent.height / input.height;
    const bool is_enlarged =
        factor > 1 && planes.extent == Extent{input.height * factor, input.width * factor};
    const bool is_wanted = evidence.is_asked_for(Decoding::picture) ||
                           (is_enlarged && evidence.is_asked_for(Decoding::automatic));
    if (is_wanted && !evidence.was_integer && planes.channels == evidence.preprocessor.channels()) {
      if (evidence.preprocessor.recipe().mean_picture) {
        fail("a mean picture cannot be added back to a new picture; give --mean");
      }
      return make_picture(evidence.preprocessor, planes);
    }
  }
  return std::nullopt;
}

}  // namespace lamina
