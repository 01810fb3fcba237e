#pragma once

#include "core/mapped_file.h"
#include "formats/tensorflow/definition.h"

namespace lamina::tensorflow {

// Weights stay in the file as deferred tensors.
Definition read_binary(const MappedFile& file);
Definition read_text(std::string_view text);

}  // namespace lamina::tensorflow
