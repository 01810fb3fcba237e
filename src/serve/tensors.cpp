#include "serve/tensors.h"

#include <charconv>
#include <cmath>

#include "backends/reference/elements.h"

namespace lamina::serve {
namespace {

// In the order of DType.
constexpr std::array kDatatypes{"FP32",  "FP64",   "FP16",  "BF16",  "INT8", "UINT8",
                                "INT16", "UINT16", "INT32", "INT64", "BOOL"};

Shape take_shape(Fields& entry) {
  const Json given = entry.need<Json>("shape");
  const auto is_size = [](const Json& dim) { return dim.is_number_unsigned() && dim <= INT32_MAX; };
  if (!given.is_array() || !std::all_of(given.begin(), given.end(), is_size)) {
    fail("{}: expected a list of sizes, got {:.80}", entry.name("shape"), dump(given));
  }
  return given.get<Shape>();
}

Tensor from_bytes(const TensorType& type, int64_t size, std::string_view& binary) {
  if (std::cmp_not_equal(size, type.byte_size())) {
    fail("it is {}, but shape {} takes {} bytes", size, to_string(type.shape), type.byte_size());
  }
  if (std::cmp_greater(size, binary.size()))
    fail("it is {}, but {} bytes are left", size, binary.size());
  Tensor tensor = Tensor::uninitialized(type);
  const std::string_view bytes = binary.substr(0, size);
  binary.remove_prefix(size);
  if (type.dtype == DType::boolean) {
    std::ranges::transform(bytes, tensor.mutable_values<bool>().begin(),
                           [](char c) { return c != 0; });
  } else {
    bytes.copy(reinterpret_cast<char*>(tensor.mutable_data()), bytes.size());
  }
  return tensor;
}

template <class Visit>
void for_each_element(Json& value, const Visit& visit) {
  if (!value.is_array()) return visit(value);
  for (Json& item : value) for_each_element(item, visit);
}

Tensor from_list(const TensorType& type, Json list) {
  int64_t count = 0;
  for_each_element(list, [&](const Json&) { ++count; });
  if (count != type.size())
    fail("it has {} values, but shape {} takes {}", count, to_string(type.shape), type.size());
  Tensor tensor = Tensor::uninitialized(type);
  const reference::ElementWriter writer(tensor);
  const reference::ElementReader reader(tensor);
  int64_t index = 0;
  for_each_element(list, [&](Json& value) {
    if (is_floating(type.dtype)) {
      double number = 0;
      convert(value, number);
      return writer.set(index++, number);
    }
    int64_t number = value == true ? 1 : 0;
    if (type.dtype != DType::boolean || !value.is_boolean()) convert(value, number);
    writer.set(index, number);
    if (reader.get<int64_t>(index++) != number)
      fail("{} is no {}", number, datatype_of(type.dtype));
  });
  return tensor;
}

template <class Number>
void append_number(Number number, std::string& json) {
  std::array<char, 32> digits;  // NOLINT(*-member-init)
  json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

}  // namespace

std::string_view datatype_of(DType dtype) { return kDatatypes.at(static_cast<size_t>(dtype)); }

Tensor take_tensor(Fields& entry, const TensorInfo& expected, std::string_view& binary) {
  const TensorType type{expected.dtype, take_shape(entry)};
  with_context(entry.name("shape"), [&] { return type.size(); });
  if (const auto datatype = entry.need<std::string>("datatype");
      datatype != datatype_of(type.dtype)) {
    fail("{}: expected {} for '{}', got {:.20}", entry.name("datatype"), datatype_of(type.dtype),
         expected.name, datatype);
  }
  constexpr const char* kSize = "parameters.binary_data_size";
  if (int64_t size = 0; entry.take(kSize, size)) {
    return with_context(entry.name(kSize), [&] { return from_bytes(type, size, binary); });
  }
  Json list = entry.need<Json>("data");
  return with_context(entry.name("data"), [&] { return from_list(type, std::move(list)); });
}

void append_elements(const Tensor& tensor, std::string& json) {
  const reference::ElementReader reader(tensor);
  json += '[';
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (i > 0) json += ',';
    if (tensor.dtype() == DType::boolean) {
      json += reader.get<int64_t>(i) != 0 ? "true" : "false";
    } else if (!is_floating(tensor.dtype())) {
      append_number(reader.get<int64_t>(i), json);
    } else if (const auto number = reader.get<double>(i); !std::isfinite(number)) {
      json += "null";
    } else if (tensor.dtype() == DType::f64) {
      append_number(number, json);
    } else {
      append_number(static_cast<float>(number), json);
    }
  }
  json += ']';
}

}  // namespace lamina::serve
