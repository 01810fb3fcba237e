#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/mapped_file.h"
#include "formats/onnx/model.h"

namespace lamina::onnx {

namespace schema {
class Tensor;
}

// The element type with this number in ONNX, if Lamina has it. The second form throws if not.
std::optional<DType> find_dtype(int64_t code);
DType to_dtype(int64_t code);

// Turns the tensor messages of one model file into tensors.
class TensorReader {
 public:
  explicit TensorReader(std::shared_ptr<const MappedFile> model) : model_(std::move(model)) {}

  // Gives the tensor's name and elements. `message` lies within the model's bytes. With `seeded`,
  // weights whose external data is not there get seeded values and are listed in it.
  std::pair<std::string, Tensor> read(std::string_view message, Seeded* seeded = nullptr);

 private:
  Tensor read_external(const schema::Tensor& proto, const TensorType& type, Seeded* seeded);
  const MappedFile& data_file(const std::string& location);

  std::shared_ptr<const MappedFile> model_;
  std::map<std::string, std::shared_ptr<const MappedFile>> data_files_;
};

}  // namespace lamina::onnx
