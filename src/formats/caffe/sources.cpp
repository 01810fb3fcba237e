#include "formats/caffe/sources.h"

#include "core/error.h"

namespace lamina::caffe {
namespace {

bool is_data_layer(const Layer& layer) {
  const std::string& type = layer.spec.type();
  return type == "Data" || type == "ImageData" || type == "HDF5Data" || type == "MemoryData";
}

const schema::Data& data_settings(const schema::Layer& spec) {
  if (spec.type() == "ImageData") return spec.image_data_param();
  return spec.type() == "HDF5Data" ? spec.hdf5_data_param() : spec.data_param();
}

// Caffe takes one value for all tops, or one for each.
template <class Values>
auto for_top(const Values& values, const Layer& layer, BlobId top) {
  if (values.size() == 1) return values[0];
  if (values.size() != layer.spec.top_size()) {
    fail("there are {} shapes for {} tops", values.size(), layer.tops.size());
  }
  return values[static_cast<int>(top - layer.tops.front())];
}

Shape listed_shape(const Layer& layer, BlobId top) {
  const schema::DummyData& dummy = layer.spec.dummy_data_param();
  if (!dummy.num().empty()) {
    return {for_top(dummy.num(), layer, top), for_top(dummy.channels(), layer, top),
            for_top(dummy.height(), layer, top), for_top(dummy.width(), layer, top)};
  }
  const auto& shapes =
      layer.spec.type() == "Input" ? layer.spec.input_param().shape() : dummy.shape();
  if (shapes.empty()) return Shape(4, kFreeDim);
  const schema::Dims dims = for_top(shapes, layer, top);
  return {dims.dim().begin(), dims.dim().end()};
}

int64_t picture_channels(const schema::Layer& spec) {
  const schema::Transform& transform = spec.transform_param();
  if (spec.type() == "ImageData") return spec.image_data_param().is_color() ? 3 : 1;
  if (transform.force_color()) return 3;
  if (transform.force_gray()) return 1;
  return transform.mean_value_size() > 1 ? transform.mean_value_size() : kFreeDim;
}

Shape picture_shape(const Layer& layer) {
  if (layer.spec.type() == "MemoryData") {
    const schema::MemoryData& memory = layer.spec.memory_data_param();
    return {memory.batch_size(), memory.channels(), memory.height(), memory.width()};
  }
  const CaffeTransform transform = declared_transform(layer).value_or(CaffeTransform{});
  Shape shape{data_settings(layer.spec).batch_size(), picture_channels(layer.spec)};
  for (const int64_t resized : transform.resize) {
    const int64_t size = transform.crop_size > 0 ? transform.crop_size : resized;
    shape.push_back(size > 0 ? size : kFreeDim);
  }
  return shape;
}

}  // namespace

bool is_source(const Layer& layer) {
  return is_data_layer(layer) || layer.spec.type() == "Input" || layer.spec.type() == "DummyData";
}

bool is_label(const Layer& layer, BlobId top) {
  return is_data_layer(layer) && top != layer.tops.front();
}

Shape declared_shape(const Layer& layer, BlobId top) {
  return with_context(layer.describe(), [&] {
    Shape shape = is_data_layer(layer) ? picture_shape(layer) : listed_shape(layer, top);
    if (is_label(layer, top)) shape.resize(1);
    Shape smallest = shape;
    std::ranges::replace(smallest, kFreeDim, 1);
    if (element_count(smallest) == 0) fail("shape {} has no elements", to_string(shape));
    return shape;
  });
}

std::optional<CaffeTransform> declared_transform(const Layer& layer) {
  const schema::Data& data = data_settings(layer.spec);
  const bool has_old_fields = data.has_scale() || data.has_crop_size() || data.has_mean_file();
  if (!layer.spec.has_transform_param() && !has_old_fields && !data.has_new_height()) {
    return std::nullopt;
  }
  const schema::Transform& given = layer.spec.transform_param();
  CaffeTransform transform{
      .scale = data.has_scale() ? data.scale() : given.scale(),
      .crop_size = data.has_crop_size() ? data.crop_size() : given.crop_size(),
      .resize = {data.new_height(), data.new_width()},
      .mean_values = {given.mean_value().begin(), given.mean_value().end()},
  };
  if (given.has_mean_file()) transform.mean_file = given.mean_file();
  if (data.has_mean_file()) transform.mean_file = data.mean_file();
  if (transform.mean_file && !transform.mean_values.empty()) {
    fail("{} has both mean_file and mean_value, expected one", layer.describe());
  }
  return transform;
}

}  // namespace lamina::caffe
