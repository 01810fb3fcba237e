#include "formats/caffe/stored_blob.h"

#include "core/error.h"
#include "formats/caffe/blob_file.h"
#include "formats/caffe/schema.pb.h"
#include "formats/wire.h"

namespace lamina {
namespace caffe {
namespace {

Shape with_four_axes(Shape shape) {
  if (shape.size() < 4) shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}

template <class Numbers>
Tensor copied(const Numbers& numbers, const Shape& shape) {
  if (numbers.size() != element_count(shape)) {
    fail("{} values cannot fill shape {}", numbers.size(), to_string(shape));
  }
  return Tensor::of(shape, std::vector<float>(numbers.begin(), numbers.end()));
}

}  // namespace

bool StoredBlob::has_shape(const Shape& shape) const {
  return values.shape() == (legacy ? with_four_axes(shape) : shape);
}

StoredBlob parse_blob(const MappedFile& file, std::string_view bytes) {
  schema::Blob blob;
  std::vector<std::string_view> runs;
  wire::parse(bytes, blob, [&](int number, std::string_view payload) {
    if (number == schema::Blob::kDataFieldNumber) runs.push_back(payload);
    return number != schema::Blob::kShapeFieldNumber &&
           number != schema::Blob::kDoubleDataFieldNumber;
  });
  const bool legacy =
      blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width();
  const Shape shape = legacy ? Shape{blob.num(), blob.channels(), blob.height(), blob.width()}
                             : Shape(blob.shape().dim().begin(), blob.shape().dim().end());
  if (!blob.double_data().empty()) return {copied(blob.double_data(), shape), legacy};
  if (runs.size() == 1 && blob.data().empty()) {
    return {wire::tensor_in(file, runs.front(), {DType::f32, shape}), legacy};
  }
  blob.Clear();
  wire::parse(bytes, blob);
  return {copied(blob.data(), shape), legacy};
}

}  // namespace caffe

Tensor read_caffe_blob(const std::filesystem::path& path) {
  const auto file = MappedFile::open(path);
  return with_context(path.string() + " is not a Caffe blob", [&] {
    const Tensor values = caffe::parse_blob(*file, file->bytes()).values;
    return values.reshaped(caffe::with_four_axes(values.shape()));
  });
}

}  // namespace lamina
