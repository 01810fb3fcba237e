#include "formats/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <cstring>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "core/mapped_file.h"
#include "core/math.h"
#include "core/replace_file.h"
#include "core/view.h"

namespace lamina {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;  // NumPy's own limit

constexpr std::array<std::pair<std::string_view, DType>, 10> kCodes{{{"f4", DType::f32},
                                                                     {"f8", DType::f64},
                                                                     {"f2", DType::f16},
                                                                     {"i1", DType::i8},
                                                                     {"u1", DType::u8},
                                                                     {"i2", DType::i16},
                                                                     {"u2", DType::u16},
                                                                     {"i4", DType::i32},
                                                                     {"i8", DType::i64},
                                                                     {"b1", DType::boolean}}};

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

std::string_view take(std::string_view& rest, size_t count) {
  if (count > rest.size()) {
    fail("the file is truncated: {} bytes are left where {} are needed", rest.size(), count);
  }
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict with three fixed keys. Returns the text from a key's value on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t at = dict.find(key);
  if (at == dict.npos) fail("the header has no '{}'", key);
  return skip(dict.substr(at + key.size()), "'\": ");
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (!text.starts_with('(')) fail("the header's shape is not a tuple");
  // Python 2 put an L after a long integer.
  for (text = skip(text.substr(1), " "); !text.starts_with(')'); text = skip(text, "L, ")) {
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{} || shape.size() > kMaxRank) fail("the header's shape is malformed");
    text.remove_prefix(end - text.data());
  }
  return shape;
}

Header parse_header(std::string_view dict) {
  std::string_view descr = value_of(dict, "descr");
  if (descr.starts_with('[')) fail("it holds records, expected plain numbers");
  descr = descr.substr(0, descr.find_first_of("'\""));
  const auto* code = std::find_if(kCodes.begin(), kCodes.end(), [&](const auto& entry) {
    return entry.first == skip(descr, "<>|=");
  });
  if (code == kCodes.end()) fail("element type '{}' is not supported", descr.substr(0, 20));
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    fail("the header's fortran_order is neither True nor False");
  }
  return {{code->second, parse_shape(value_of(dict, "shape"))},
          descr.starts_with('>'),
          order.starts_with("True")};
}

Header take_header(std::string_view& rest) {
  if (!rest.starts_with(kMagic)) fail("this is not a .npy file");
  const int version = static_cast<uint8_t>(take(rest, kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail("the format's version is {}, expected 1 to 3", version);
  const std::string_view field = take(rest, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  return parse_header(take(rest, length));
}

// The file's first axis varies fastest.
void copy_from_fortran_order(std::string_view data, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const Strides strides = dense_view(tensor.type()).strides;
  const size_t width = size_of(tensor.dtype());
  std::byte* out = tensor.mutable_data();
  Shape index(shape.size(), 0);
  int64_t offset = 0;
  for (size_t at = 0; at < data.size(); at += width) {
    std::memcpy(out + offset * width, &data[at], width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

Tensor parse_npy(std::string_view rest) {
  const Header header = take_header(rest);
  const std::string_view data = take(rest, header.type.byte_size());
  Tensor tensor = Tensor::uninitialized(header.type);
  const std::span bytes(tensor.mutable_data(), data.size());
  if (header.fortran_order) {
    copy_from_fortran_order(data, tensor);
  } else {
    std::memcpy(bytes.data(), data.data(), data.size());
  }
  const size_t width = size_of(tensor.dtype());
  for (size_t at = 0; header.big_endian && at < bytes.size(); at += width) {
    std::reverse(&bytes[at], &bytes[at] + width);
  }
  if (tensor.dtype() == DType::boolean) {  // C++ allows a bool no third value
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(byte != std::byte{0});
  }
  return tensor;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  const auto file = MappedFile::open(path);
  return with_context(path.string(), [&] { return parse_npy(file->bytes()); });
}

Tensor with_numpy_type(const Tensor& tensor) {
  if (tensor.dtype() != DType::bf16) return tensor;
  return reference::evaluate(Cast{DType::f32}, {tensor})[0];
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const auto* code = std::find_if(kCodes.begin(), kCodes.end(), [&](const auto& entry) {
    return entry.second == tensor.dtype();
  });
  if (code == kCodes.end() || tensor.shape().size() > kMaxRank) {
    fail("{} cannot hold {} {}", path.string(), to_string(tensor.dtype()),
         to_string(tensor.shape()));
  }
  const std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}", code->first,
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  constexpr int64_t kLeadBytes = 10;  // magic, version and length
  const int64_t length = round_up(kLeadBytes + std::ssize(dict) + 1, 64) - kLeadBytes;
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(length % 256), static_cast<char>(length / 256)};
  bytes += fmt::format("{:{}}\n", dict, length - 1);
  bytes.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  replace_file(path, bytes);
}

}  // namespace lamina
