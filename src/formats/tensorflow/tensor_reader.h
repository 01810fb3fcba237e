#pragma once

#include <optional>

#include "core/mapped_file.h"
#include "formats/tensorflow/schema.pb.h"

namespace lamina::tensorflow {

std::optional<DType> find_dtype(schema::Type type);
Shape to_shape(const schema::Shape& proto);

// Elements that the reader left in the file.
struct Stored {
  const MappedFile* file = nullptr;
  std::string_view bytes;
};

// The tensor's elements are `stored`, unless that is empty.
Tensor to_tensor(const schema::Tensor& proto, DType dtype, Stored stored);

}  // namespace lamina::tensorflow
