#include "lamina/tensor.h"

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <new>

#include "core/error.h"
#include "core/memory.h"

namespace lamina {
namespace {

// Leaves room to multiply a count by an element size or a small factor without overflow.
constexpr int64_t kMaxElements = int64_t{1} << 46;
constexpr std::align_val_t kAlignment{64};

struct DTypeFacts {
  std::string_view name;
  size_t size;
};

const DTypeFacts& facts(DType dtype) {
  static constexpr std::array<DTypeFacts, 11> kFacts{{{"float32", 4},
                                                      {"float64", 8},
                                                      {"float16", 2},
                                                      {"bfloat16", 2},
                                                      {"int8", 1},
                                                      {"uint8", 1},
                                                      {"int16", 2},
                                                      {"uint16", 2},
                                                      {"int32", 4},
                                                      {"int64", 8},
                                                      {"bool", 1}}};
  return kFacts.at(static_cast<size_t>(dtype));
}

std::shared_ptr<void> allocate(const TensorType& type) {
  const size_t bytes = type.byte_size();
  void* memory = has_memory_for(bytes) ? ::operator new(bytes, kAlignment, std::nothrow) : nullptr;
  if (memory == nullptr) fail_for_memory(fmt::format("a {} tensor", to_string(type.shape)), bytes);
  return {memory, [](void* block) { ::operator delete(block, kAlignment); }};
}

}  // namespace

size_t size_of(DType dtype) { return facts(dtype).size; }
std::string_view to_string(DType dtype) { return facts(dtype).name; }
bool is_floating(DType dtype) { return dtype <= DType::bf16; }

int64_t element_count(const Shape& shape) {
  int64_t extent = 1;  // skips zeros, so that the strides of an empty tensor cannot overflow
  bool empty = false;
  for (const int64_t dim : shape) {
    if (dim < 0) fail("shape {} has a negative dimension", to_string(shape));
    empty = empty || dim == 0;
    if (__builtin_mul_overflow(extent, std::max<int64_t>(dim, 1), &extent) ||
        extent > kMaxElements) {
      fail("shape {} has too many elements", to_string(shape));
    }
  }
  return empty ? 0 : extent;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t dim : shape) {
    if (!text.empty()) text += 'x';
    text += dim == kFreeDim ? "?" : std::to_string(dim);
  }
  return shape.empty() ? "scalar" : text;
}

struct Tensor::Storage {
  std::atomic<const std::byte*> data = nullptr;
  std::shared_ptr<const void> owner;
  Reader reader;
  std::mutex computing;
};

Tensor::Tensor(TensorType type)
    : type_(std::move(type)), size_(type_.size()), storage_(std::make_shared<Storage>()) {}

Tensor Tensor::borrow(TensorType type, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor(std::move(type));
  tensor.storage_->data = static_cast<const std::byte*>(data);
  tensor.storage_->owner = std::move(owner);
  return tensor;
}

Tensor Tensor::uninitialized(TensorType type) {
  const std::shared_ptr<void> memory = allocate(type);
  return borrow(std::move(type), memory.get(), memory);
}

Tensor Tensor::zeros(TensorType type) {
  Tensor tensor = uninitialized(std::move(type));
  std::memset(tensor.mutable_data(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::deferred(TensorType type, Reader reader) {
  Tensor tensor(std::move(type));
  tensor.storage_->reader = std::move(reader);
  return tensor;
}

const std::byte* Tensor::data() const {
  if (storage_->data == nullptr && storage_->reader) {
    const std::lock_guard lock(storage_->computing);
    if (storage_->data == nullptr) {
      const std::shared_ptr<void> memory = allocate(type_);
      read_bytes(0, {static_cast<std::byte*>(memory.get()), byte_size()});
      storage_->owner = memory;
      storage_->data = static_cast<const std::byte*>(memory.get());
    }
  }
  return storage_->data;
}

void Tensor::read_bytes(int64_t first, std::span<std::byte> out) const {
  const size_t offset = static_cast<size_t>(first) * size_of(dtype());
  if (first < 0 || offset + out.size() > byte_size()) {
    fail("a read from element {} passes the end of a {} tensor", first, to_string(shape()));
  }
  if (out.empty()) return;
  if (const std::byte* held = storage_->data) {
    std::memcpy(out.data(), held + offset, out.size());
  } else {
    storage_->reader(first, out);
  }
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    fail("cannot reshape {} to {}", to_string(type_.shape), to_string(shape));
  }
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

void Tensor::expect_dtype(DType expected) const {
  if (dtype() != expected) {
    fail("the tensor holds {}, expected {}", to_string(dtype()), to_string(expected));
  }
}

void Tensor::expect_size(size_t count) const {
  if (count != static_cast<size_t>(size_)) {
    fail("{} values cannot fill shape {}", count, to_string(shape()));
  }
}

}  // namespace lamina
