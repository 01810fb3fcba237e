#include "backends/reference/strided.h"

#include <cstring>

namespace lamina::reference {
namespace {

void copy(const View& from, const std::byte* source, const View& to, std::byte* target) {
  const auto size = static_cast<int64_t>(size_of(from.dtype));
  for_each_element<2>(from.shape, {from.strides, to.strides}, [&](int64_t, const auto& at) {
    std::memcpy(target + at[1] * size, source + at[0] * size, size);
  });
}

}  // namespace

Tensor gather(const View& view, const std::byte* first) {
  Tensor tensor = Tensor::uninitialized(view);
  copy(view, first, dense_view(view), tensor.mutable_data());
  return tensor;
}

void scatter(const Tensor& tensor, const View& view, std::byte* first) {
  copy(dense_view(view), tensor.data(), view, first);
}

}  // namespace lamina::reference
