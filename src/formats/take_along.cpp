#include "formats/take_along.h"

#include <cstring>

namespace lamina {

Tensor offset_table(const Shape& shape, const Strides& strides) {
  return Tensor::deferred({DType::i64, shape}, [=](int64_t index, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(sizeof(int64_t)), ++index) {
      int64_t offset = 0;
      int64_t rest = index;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        offset += rest % shape[axis] * strides[axis];
      }
      std::memcpy(out.data(), &offset, sizeof offset);
    }
  });
}

}  // namespace lamina
