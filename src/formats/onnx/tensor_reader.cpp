#include "formats/onnx/tensor_reader.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "formats/onnx/schema.pb.h"
#include "formats/seeded.h"
#include "formats/wire.h"

namespace lamina::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int kRawDataField = 9;

// Narrow types, float16 included, are listed as the low bytes of 32-bit numbers.
template <class Numbers>
Tensor from_numbers(const Numbers& numbers, const TensorType& type) {
  if (numbers.size() != type.size()) {
    fail("it has {} values, but shape {} needs {}", numbers.size(), to_string(type.shape),
         type.size());
  }
  Tensor tensor = Tensor::uninitialized(type);
  std::byte* out = tensor.mutable_data();
  const size_t size = size_of(type.dtype);
  for (const auto& number : numbers) {
    std::memcpy(out, &number, size);
    out += size;
  }
  return tensor;
}

Tensor from_listed(const schema::Tensor& proto, const TensorType& type) {
  switch (type.dtype) {
    case DType::f32: return from_numbers(proto.floats(), type);
    case DType::f64: return from_numbers(proto.doubles(), type);
    case DType::i64: return from_numbers(proto.int64s(), type);
    default: return from_numbers(proto.int32s(), type);
  }
}

size_t byte_count(const std::string& key, const std::string& text) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the external data's {} is '{}', expected a number of bytes", key, text);
  }
  return count;
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  return real;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

fs::path place_of(const fs::path& model, const std::string& location) {
  const fs::path relative(location);
  if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    fail("its data is at '{}', expected a path within the model's folder", location.c_str());
  }
  return fs::absolute(model).parent_path() / relative;
}

bool is_absent(const fs::path& model, const std::string& location) {
  std::error_code ignored;
  return fs::status(place_of(model, location), ignored).type() == fs::file_type::not_found;
}

// Integers and short lists, such as the scales of Resize, may settle shapes.
bool may_be_seeded(const TensorType& type) { return type.dtype == DType::f32 && type.size() > 8; }

// A vector may be a variance, so it is positive. Other weights keep their input's mean square.
Tensor seeded_weights(const Shape& shape, uint64_t seed) {
  const int64_t size = element_count(shape);
  if (std::ranges::max(shape) == size) return seeded_tensor(shape, kNearOne, seed);
  const int64_t fan_in = size / shape.front();
  return seeded_tensor(shape, {0, std::sqrt(3 / static_cast<float>(fan_in))}, seed);
}

// A model must not be able to read any file on the machine as its weights. Its data lies in its
// own folder or, as in a download cache, is a link into the folder where the model really is.
fs::path locate(const fs::path& model, const std::string& location) {
  const fs::path folder = fs::absolute(model).parent_path();
  fs::path real = real_path(place_of(model, location));
  if (!lies_in(real, real_path(folder)) && !lies_in(real, real_path(model).parent_path())) {
    fail("its data at '{}' is a link that leads out of the model's folder", location);
  }
  return real;
}

}  // namespace

std::optional<DType> find_dtype(int64_t code) {
  switch (code) {
    case 1: return DType::f32;
    case 2: return DType::u8;
    case 3: return DType::i8;
    case 4: return DType::u16;
    case 5: return DType::i16;
    case 6: return DType::i32;
    case 7: return DType::i64;
    case 9: return DType::boolean;
    case 10: return DType::f16;
    case 11: return DType::f64;
    case 16: return DType::bf16;
    default: return std::nullopt;
  }
}

DType to_dtype(int64_t code) {
  if (const std::optional<DType> dtype = find_dtype(code)) return *dtype;
  fail("ONNX element type {} is not supported", code);
}

std::pair<std::string, Tensor> TensorReader::read(std::string_view message, Seeded* seeded) {
  schema::Tensor proto;
  std::optional<std::string_view> raw;
  std::vector<std::string_view> float_runs;
  wire::parse(message, proto, [&](int number, std::string_view payload) {
    if (number == kRawDataField) raw = payload;
    if (number == schema::Tensor::kFloatsFieldNumber) float_runs.push_back(payload);
    return number == kRawDataField || number == schema::Tensor::kFloatsFieldNumber;
  });
  const auto elements = [&](const TensorType& type) {
    if (proto.is_external()) return read_external(proto, type, seeded);
    if (raw) return wire::tensor_in(*model_, *raw, type);
    if (float_runs.empty()) return from_listed(proto, type);
    if (float_runs.size() == 1 && proto.floats().empty() && type.dtype == DType::f32) {
      return wire::tensor_in(*model_, float_runs[0], type);
    }
    schema::Tensor whole;
    wire::parse(message, whole);
    return from_listed(whole, type);
  };
  return {proto.name(), with_context(fmt::format("tensor '{}'", proto.name()), [&] {
            const TensorType type{to_dtype(proto.element()),
                                  {proto.dimensions().begin(), proto.dimensions().end()}};
            if (type.dtype != DType::boolean) return elements(type);
            // A file may hold any byte where a C++ bool may hold only 0 or 1.
            return reference::evaluate(Cast{type.dtype}, {elements({DType::u8, type.shape})})[0];
          })};
}

Tensor TensorReader::read_external(const schema::Tensor& proto, const TensorType& type,
                                   Seeded* seeded) {
  std::string location;
  size_t offset = 0;
  size_t length = type.byte_size();
  for (const schema::Tensor::Entry& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count(entry.key(), entry.value());
    if (entry.key() == "length") length = byte_count(entry.key(), entry.value());
  }
  if (length != type.byte_size()) {
    fail("its external data has {} bytes, expected {}", length, type.byte_size());
  }
  if (seeded != nullptr && may_be_seeded(type) && is_absent(model_->path(), location)) {
    seeded->tensors.insert(proto.name());
    seeded->absent_file = location;
    return seeded_weights(type.shape, seeded->tensors.size());
  }
  return data_file(location).tensor_at(offset, type);
}

const MappedFile& TensorReader::data_file(const std::string& location) {
  std::shared_ptr<const MappedFile>& file = data_files_[location];
  if (!file) file = MappedFile::open(locate(model_->path(), location));
  return *file;
}

}  // namespace lamina::onnx
