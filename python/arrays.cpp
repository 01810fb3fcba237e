#include "arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <array>
#include <cstring>

#include "core/error.h"
#include "formats/npy.h"

namespace lamina::python {
namespace {

namespace nb = nanobind;

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

constexpr std::array kTypes{DType::f32, DType::f64, DType::f16, DType::i8,  DType::u8,
                            DType::i16, DType::u16, DType::i32, DType::i64, DType::boolean};

nb::dlpack::dtype to_dlpack(DType dtype) {
  using enum nb::dlpack::dtype_code;
  auto code = is_floating(dtype) ? Float : Int;
  if (dtype == DType::u8 || dtype == DType::u16) code = UInt;
  if (dtype == DType::boolean) code = Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

[[noreturn]] void refuse(nb::handle value) {
  const nb::str type = nb::inst_name(value);
  if (!nb::hasattr(value, "dtype")) fail("expected an array, got {}", type.c_str());
  fail("cannot read a {} of {}; expected plain numbers in host memory, in native byte order",
       type.c_str(), nb::str("{}").format(value.attr("dtype")).c_str());
}

Tensor to_tensor(nb::handle value) {
  const auto array = std::make_shared<InputArray>();
  if (!nb::try_cast(value, *array) || !array->is_valid()) refuse(value);
  const auto* dtype = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](DType type) { return to_dlpack(type) == array->dtype(); });
  if (dtype == kTypes.end()) refuse(value);
  const TensorType type{*dtype, Shape(array->shape_ptr(), array->shape_ptr() + array->ndim())};
  if (reinterpret_cast<uintptr_t>(array->data()) % size_of(*dtype) == 0) {
    return Tensor::borrow(type, array->data(), array);
  }
  Tensor aligned = Tensor::uninitialized(type);
  std::memcpy(aligned.mutable_data(), array->data(), aligned.byte_size());
  return aligned;
}

nb::object to_array(Tensor tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::ndarray<nb::numpy>(tensor.mutable_data(), shape.size(), shape.data(), owner, nullptr,
                                to_dlpack(tensor.dtype()))
      .cast();
}

}  // namespace

TensorMap to_tensors(nb::handle arrays) {
  if (!nb::isinstance<nb::dict>(arrays) && !nb::hasattr(arrays, "keys")) {
    fail("expected a dict of input names to arrays, got {}", nb::inst_name(arrays).c_str());
  }
  TensorMap tensors;
  for (const nb::handle key : arrays) {
    std::string name;
    if (!nb::try_cast(key, name)) fail("expected an input's name, got {}", nb::repr(key).c_str());
    tensors.emplace(name,
                    with_context("input '" + name + "'", [&] { return to_tensor(arrays[key]); }));
  }
  return tensors;
}

nb::dict to_arrays(const NamedTensors& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors)
    arrays[nb::cast(name)] = to_array(with_numpy_type(tensor));
  return arrays;
}

}  // namespace lamina::python
