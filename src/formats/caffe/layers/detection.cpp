// The layers that the SSD, Fast R-CNN and DeepLab forks added.
#include <cmath>
#include <cstring>

#include "formats/caffe/layers/rules.h"

namespace lamina::caffe {
namespace {

using enum Binary::Kind;
using Floats = std::array<float, 2>;  // across, then down

Tops normalize(const Context& layer) {
  const schema::Normalize& given = layer.spec.norm_param();
  const int channels = layer.axis(1);
  std::vector<int> axes{channels};
  for (int axis = 2; given.across_spatial() && axis < layer.rank(); ++axis) axes.push_back(axis);
  const ValueId energy = layer.graph.add(Reduce{Reduce::Kind::sum, axes},
                                         {layer.combine(multiply, layer.x(), layer.x())});
  const ValueId length =
      layer.apply({Activation::Kind::sqrt}, layer.scaled(energy, 1, given.eps()));
  const ValueId scales =
      layer.blob(given.channel_shared() ? Shape{} : layer.dims(channels, 2), kNearOne);
  return {layer.combine(multiply, layer.combine(divide, layer.x(), length),
                        layer.aligned(scales, channels))};
}

constexpr int kMaxPriorSettings = 256;

std::vector<float> aspect_ratios(const schema::PriorBox& given) {
  std::vector<float> ratios{1};
  for (const float ratio : given.aspect_ratio()) {
    if (!std::isfinite(ratio) || ratio <= 0) fail("aspect_ratio is {}, expected above 0", ratio);
    const auto is_same = [&](float known) { return std::abs(known - ratio) < 1e-6F; };
    if (std::ranges::any_of(ratios, is_same)) continue;
    ratios.push_back(ratio);
    if (given.flip()) ratios.push_back(1 / ratio);
  }
  ratios.erase(ratios.begin());
  return ratios;
}

// The size of each of a cell's boxes, in pixels. Caffe drops the fraction of a given size.
std::vector<Floats> prior_sizes(const schema::PriorBox& given) {
  const int count = given.min_size_size();
  if (count == 0 || std::max(count, given.aspect_ratio_size()) > kMaxPriorSettings) {
    fail("it has {} min_size and {} aspect_ratio values, expected 1 to {} sizes and no more ratios",
         count, given.aspect_ratio_size(), kMaxPriorSettings);
  }
  if (given.max_size_size() != 0 && given.max_size_size() != count) {
    fail("it has {} max_size values, expected none or {}", given.max_size_size(), count);
  }
  const std::vector<float> ratios = aspect_ratios(given);
  std::vector<Floats> sizes;
  for (int index = 0; index < count; ++index) {
    const float least = std::trunc(given.min_size(index));
    if (!std::isfinite(least) || least < 1) fail("min_size is {}, expected 1 or more", least);
    sizes.push_back({least, least});
    if (given.max_size_size() > 0) {
      const float most = given.max_size(index);
      if (!std::isfinite(most) || most <= least)
        fail("max_size is {}, expected above {}", most, least);
      const float side = std::sqrt(least * std::trunc(most));
      sizes.push_back({side, side});
    }
    for (const float ratio : ratios) {
      sizes.push_back({least * std::sqrt(ratio), least / std::sqrt(ratio)});
    }
  }
  return sizes;
}

// A setting that is given for both axes or for each. Zero stands for `usual`.
Floats for_both_axes(std::string_view name, float both, Floats each, Floats usual) {
  if (both != 0 && each != Floats{}) fail("{} is given both plainly and for each axis", name);
  if (both != 0) each = {both, both};
  if (each == Floats{}) return usual;
  if (each[0] > 0 && each[1] > 0) return each;
  fail("{} is {} across and {} down, expected both above 0", name, each[0], each[1]);
}

// All corners as fractions of the picture, cell by cell, and then the variance of each.
struct Priors {
  std::vector<Floats> sizes;
  int64_t columns;
  int64_t corners;
  Floats picture;
  Floats step;
  float offset;
  bool clip;
  std::vector<float> variances;

  float at(int64_t index) const {
    if (index >= corners) return variances[index % variances.size()];
    const int64_t axis = index % 2;
    const int64_t cell = index / 4 / std::ssize(sizes);
    const auto place = static_cast<float>(axis == 0 ? cell % columns : cell / columns);
    const float half = sizes[index / 4 % sizes.size()][axis] / (index % 4 < 2 ? -2.0F : 2.0F);
    const float corner = ((place + offset) * step[axis] + half) / picture[axis];
    return clip ? std::clamp(corner, 0.0F, 1.0F) : corner;
  }
};

// It reads only the sizes of its bottoms, so it is a constant.
Tops prior_box(const Context& layer) {
  const schema::PriorBox& given = layer.spec.prior_box_param();
  const auto pair = [](auto across, auto down) {
    return Floats{static_cast<float>(across), static_cast<float>(down)};
  };
  const Shape map = layer.picture_shape();
  const Shape input = layer.picture_shape(1);
  Priors priors{.sizes = prior_sizes(given), .columns = map[3]};
  priors.corners = element_count({map[2], map[3], std::ssize(priors.sizes), 4});
  priors.picture = for_both_axes("img_size", static_cast<float>(given.img_size()),
                                 pair(given.img_w(), given.img_h()), pair(input[3], input[2]));
  const Floats cells = pair(map[3], map[2]);
  priors.step = for_both_axes("step", given.step(), {given.step_w(), given.step_h()},
                              {priors.picture[0] / cells[0], priors.picture[1] / cells[1]});
  priors.offset = given.offset();
  priors.clip = given.clip();
  priors.variances.assign(given.variance().begin(), given.variance().end());
  if (priors.variances.empty()) priors.variances = {0.1F};
  if (priors.variances.size() != 1 && priors.variances.size() != 4) {
    fail("it has {} variances, expected 1 or 4", priors.variances.size());
  }
  return {layer.graph.constant(Tensor::deferred(
      {DType::f32, {1, 2, priors.corners}}, [priors](int64_t index, std::span<std::byte> out) {
        for (; !out.empty(); out = out.subspan(sizeof(float))) {
          const float value = priors.at(index++);
          std::memcpy(out.data(), &value, sizeof value);
        }
      }))};
}

DetectionOutput read_detection(const schema::DetectionOutput& given) {
  using Coding = DetectionOutput::Coding;
  const auto limit = [](int64_t count) { return count < 0 ? Suppression::kAll : count; };
  const auto code = given.code_type();
  return {.coding = code == schema::DetectionOutput::CORNER        ? Coding::corner
                    : code == schema::DetectionOutput::CENTER_SIZE ? Coding::center_size
                                                                   : Coding::corner_size,
          .clip = given.clip(),
          .background = given.background_label_id(),
          .suppression = {.min_score = given.confidence_threshold(),
                          .max_overlap = given.nms_param().nms_threshold(),
                          .max_visited = limit(given.nms_param().top_k()),
                          .decay = given.nms_param().eta()},
          .max_per_image = limit(given.keep_top_k())};
}

Tops detection_output(const Context& layer) {
  const schema::DetectionOutput& given = layer.spec.detection_output_param();
  GraphBuilder& graph = layer.graph;
  const int64_t classes = given.num_classes();
  if (classes == 0) fail("num_classes is missing or 0, expected at least 1");
  const Shape listed = graph.shape(layer.bottoms[2]);
  if (listed.size() < 3 || listed[1] != 2 || listed[2] % 4 != 0) {
    fail("the priors have shape {}, expected 1x2xN with four values for each", to_string(listed));
  }
  const int64_t images = layer.shape()[layer.axis(0)];
  const int64_t count = listed[2] / 4;
  const ValueId offsets = with_context("the offsets do not match the priors", [&] {
    return graph.reshape(layer.x(), {images, count, given.share_location() ? 1 : classes, 4});
  });
  const ValueId scores = with_context("the scores do not match the priors and num_classes", [&] {
    return graph.reshape(layer.bottoms[1], {images, count, classes});
  });
  // Every image has the priors of the first.
  ValueId priors = graph.reshape(graph.add(Slice{0, 0, 1}, {layer.bottoms[2]}), {2, count, 4});
  if (given.variance_encoded_in_target()) {
    priors = graph.add(Pad{.before = {0, 0, 0}, .after = {1, 0, 0}, .value = 1},
                       {graph.add(Slice{0, 0, 1}, {priors})});
  }
  const ValueId rows = graph.add(read_detection(given), {offsets, scores, priors});
  return {graph.reshape(rows, {1, 1, graph.shape(rows)[0], 7})};
}

Tops roi_pooling(const Context& layer) {
  const schema::RoiPooling& given = layer.spec.roi_pooling_param();
  const int64_t numbers = element_count(layer.graph.shape(layer.bottoms[1]));
  const ValueId regions = with_context("a region has five numbers", [&] {
    return layer.graph.reshape(layer.bottoms[1], {numbers / 5, 5});
  });
  const RoiPool pool{{given.pooled_h(), given.pooled_w()}, given.spatial_scale()};
  return {layer.graph.add(pool, {layer.x(), regions})};
}

// The size that Interp gives an axis of `size` cells.
int64_t interpolated_size(const Context& layer, int axis, int64_t size) {
  const schema::Interp& given = layer.spec.interp_param();
  if (given.has_zoom_factor() || given.has_shrink_factor()) {
    if (given.zoom_factor() < 1 || given.shrink_factor() < 1) fail("a factor is below 1");
    return element_count({(size - 1) / given.shrink_factor(), given.zoom_factor()}) + 1;
  }
  if (given.has_height() && given.has_width()) return axis == 0 ? given.height() : given.width();
  if (layer.bottoms.size() == 2) return layer.picture_shape(1)[2 + axis];
  fail("it has no size: give zoom_factor, shrink_factor, height and width, or a second bottom");
}

// Bilinear, with the corner cells kept in place.
Tops interp(const Context& layer) {
  const schema::Interp& given = layer.spec.interp_param();
  if (given.pad_beg() > 0 || given.pad_end() > 0) fail("pad_beg and pad_end must be 0 or less");
  ValueId x = layer.x();
  Resize resize;
  for (const int axis : {0, 1}) {
    const int64_t size = layer.picture_shape()[2 + axis] + given.pad_beg() + given.pad_end();
    x = layer.graph.add(Slice{2 + axis, -int64_t{given.pad_beg()}, size}, {x});
    resize.size[axis] = interpolated_size(layer, axis, size);
    resize.scale[axis] = static_cast<double>(size - 1) /
                         static_cast<double>(std::max<int64_t>(resize.size[axis] - 1, 1));
  }
  return {layer.graph.add(resize, {x})};
}

}  // namespace

std::span<const Rule> detection_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"DetectionOutput", detection_output, 3, 3},
      {"Interp", interp, 1, 2},
      {"Normalize", normalize},
      {"PriorBox", prior_box, 2, 2},
      {"ROIPooling", roi_pooling, 2, 2},
  });
  return kRules;
}

}  // namespace lamina::caffe
