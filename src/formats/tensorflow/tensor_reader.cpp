#include "formats/tensorflow/tensor_reader.h"

#include <cstring>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "formats/wire.h"

namespace lamina::tensorflow {
namespace {

// Narrow types are listed as the low bytes of 32-bit numbers.
template <class Numbers>
Tensor from_numbers(const Numbers& numbers, DType dtype) {
  Tensor tensor = Tensor::uninitialized({dtype, {numbers.size()}});
  std::byte* out = tensor.mutable_data();
  for (const auto& number : numbers) {
    std::memcpy(out, &number, size_of(dtype));
    out += size_of(dtype);
  }
  return tensor;
}

Tensor listed(const schema::Tensor& proto, DType dtype) {
  switch (dtype) {
    case DType::f32: return from_numbers(proto.float_val(), dtype);
    case DType::f64: return from_numbers(proto.double_val(), dtype);
    case DType::f16:
    case DType::bf16: return from_numbers(proto.half_val(), dtype);
    case DType::i64: return from_numbers(proto.int64_val(), dtype);
    case DType::boolean: return from_numbers(proto.bool_val(), dtype);
    default: return from_numbers(proto.int_val(), dtype);
  }
}

// The last value of a short list fills the rest, and an empty list means zeros.
Tensor filled(Tensor values, const TensorType& type) {
  if (values.size() == type.size()) return values.reshaped(type.shape);
  if (values.size() > type.size()) {
    fail("it has {} values, but shape {} holds {}", values.size(), to_string(type.shape),
         type.size());
  }
  if (values.size() == 0) values = Tensor::zeros({type.dtype, {1}});
  return Tensor::deferred(type, [values](int64_t index, std::span<std::byte> out) {
    const size_t size = size_of(values.dtype());
    for (; !out.empty(); out = out.subspan(size)) {
      std::memcpy(out.data(), values.data() + std::min(index++, values.size() - 1) * size, size);
    }
  });
}

Tensor content(const schema::Tensor& proto, const TensorType& type, Stored stored) {
  if (!stored.bytes.empty()) return wire::tensor_in(*stored.file, stored.bytes, type);
  const auto bytes = std::make_shared<const std::string>(proto.tensor_content());
  wire::check_size(*bytes, type);
  return Tensor::deferred(
      type, [bytes, size = size_of(type.dtype)](int64_t first, std::span<std::byte> out) {
        std::memcpy(out.data(), bytes->data() + first * size, out.size());
      });
}

}  // namespace

std::optional<DType> find_dtype(schema::Type type) {
  switch (type) {
    case schema::DT_FLOAT: return DType::f32;
    case schema::DT_DOUBLE: return DType::f64;
    case schema::DT_HALF: return DType::f16;
    case schema::DT_BFLOAT16: return DType::bf16;
    case schema::DT_INT8:
    case schema::DT_QINT8: return DType::i8;
    case schema::DT_UINT8:
    case schema::DT_QUINT8: return DType::u8;
    case schema::DT_INT16:
    case schema::DT_QINT16: return DType::i16;
    case schema::DT_UINT16:
    case schema::DT_QUINT16: return DType::u16;
    case schema::DT_INT32:
    case schema::DT_QINT32: return DType::i32;
    case schema::DT_INT64: return DType::i64;
    case schema::DT_BOOL: return DType::boolean;
    default: return std::nullopt;
  }
}

Shape to_shape(const schema::Shape& proto) {
  Shape shape;
  for (const auto& dimension : proto.dim()) shape.push_back(dimension.size());
  return shape;
}

Tensor to_tensor(const schema::Tensor& proto, DType dtype, Stored stored) {
  const TensorType type{dtype, to_shape(proto.tensor_shape())};
  if (stored.bytes.empty() && proto.tensor_content().empty()) {
    return filled(listed(proto, dtype), type);
  }
  if (dtype != DType::boolean) return content(proto, type, stored);
  // A file may hold any byte where a C++ bool may hold only 0 or 1.
  return reference::evaluate(Cast{dtype}, {content(proto, {DType::u8, type.shape}, stored)})[0];
}

}  // namespace lamina::tensorflow
