#pragma once

#include "lamina/tensor.h"

// Arithmetic is done in two wide types: double for floats, and int64_t for integers and booleans.
namespace lamina::reference {

// Reads elements of any type. The tensor must outlive it.
class ElementReader {
 public:
  explicit ElementReader(const Tensor& tensor) : dtype_(tensor.dtype()), data_(tensor.data()) {}

  template <class Wide>
  Wide get(int64_t index) const;

 private:
  DType dtype_;
  const std::byte* data_;
};

// Writes elements of any type. A double rounds to the nearest float, or truncates and saturates to
// an integer, with NaN as 0. An int64_t wraps around. The tensor must outlive the writer.
class ElementWriter {
 public:
  explicit ElementWriter(Tensor& tensor) : dtype_(tensor.dtype()), data_(tensor.mutable_data()) {}

  template <class Wide>
  void set(int64_t index, Wide value) const;

 private:
  DType dtype_;
  std::byte* data_;
};

int64_t saturate(double value);

// Calls `body` with a zero of the type in which `dtype` is computed.
template <class Body>
void with_wide_type(DType dtype, const Body& body) {
  is_floating(dtype) ? body(double{}) : body(int64_t{});
}

}  // namespace lamina::reference
