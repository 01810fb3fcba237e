#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace lamina {

enum class DType : uint8_t { f32, f64, f16, bf16, i8, u8, i16, u16, i32, i64, boolean };

size_t size_of(DType dtype);
std::string_view to_string(DType dtype);  // NumPy's spelling, such as "float32"
bool is_floating(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::f32;
  if constexpr (std::is_same_v<T, double>) return DType::f64;
  if constexpr (std::is_same_v<T, int8_t>) return DType::i8;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::u8;
  if constexpr (std::is_same_v<T, int16_t>) return DType::i16;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::u16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::i32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::i64;
  if constexpr (std::is_same_v<T, bool>) return DType::boolean;
}

using Shape = std::vector<int64_t>;

// Marks a dimension of a declared shape that the model leaves open.
inline constexpr int64_t kFreeDim = -1;

// Throws if a dimension is negative or the product is beyond any memory.
int64_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);  // "1x3x224x224", with "?" for a free dimension

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }
  size_t byte_size() const { return static_cast<size_t>(size()) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

// A model's input or output.
struct TensorInfo {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
};

// A dense row-major array. Copies share their elements.
//
// A deferred tensor holds a recipe in place of elements: a range of a file, seeded values, or a
// function of other tensors. `read` streams it piece by piece, so weights travel from the file to
// their packed form with no copy in between. `data` and `values` compute it whole and keep it.
class Tensor {
 public:
  // Fills `out` with whole elements, starting at element `first`. May be called from any thread.
  using Reader = std::function<void(int64_t first, std::span<std::byte> out)>;

  Tensor() : Tensor(zeros({DType::f32, {0}})) {}

  static Tensor uninitialized(TensorType type);
  static Tensor zeros(TensorType type);
  static Tensor deferred(TensorType type, Reader reader);
  // Uses aligned memory in place. `owner`, if any, is kept as long as the tensor.
  static Tensor borrow(TensorType type, const void* data, std::shared_ptr<const void> owner = {});

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor = uninitialized({dtype_of<T>(), std::move(shape)});
    tensor.expect_size(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_values<T>().begin());
    return tensor;
  }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype()); }

  const std::byte* data() const;
  std::byte* mutable_data() { return const_cast<std::byte*>(data()); }

  template <class T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() {
    return {const_cast<T*>(values<T>().data()), static_cast<size_t>(size_)};
  }

  void read_bytes(int64_t first, std::span<std::byte> out) const;
  template <class T>
  void read(int64_t first, std::span<T> out) const {
    expect_dtype(dtype_of<T>());
    read_bytes(first, std::as_writable_bytes(out));
  }

  Tensor reshaped(Shape shape) const;

 private:
  struct Storage;

  explicit Tensor(TensorType type);
  void expect_dtype(DType expected) const;
  void expect_size(size_t count) const;

  TensorType type_;
  int64_t size_;
  std::shared_ptr<Storage> storage_;
};

}  // namespace lamina
