#pragma once

#include <string_view>

#include "core/mapped_file.h"

namespace lamina::caffe {

struct StoredBlob {
  Tensor values;
  bool legacy = false;  // sized by num, channels, height and width, so always of rank 4

  bool has_shape(const Shape& shape) const;
};

// Decodes the blob in `bytes`, which lie in `file`. Its values stay there if they are packed
// floats.
StoredBlob parse_blob(const MappedFile& file, std::string_view bytes);

}  // namespace lamina::caffe
