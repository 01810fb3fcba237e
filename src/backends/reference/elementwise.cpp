#include "backends/reference/compute.h"
#include "backends/reference/elements.h"
#include "backends/reference/scalar.h"
#include "backends/reference/strided.h"

namespace lamina::reference {
namespace {

// Sets each element of `y` to `function` of the broadcast inputs' elements, read as `dtype` is.
template <size_t... kInputs, class Function>
void map(const Inputs& in, DType dtype, Tensor& y, const Function& function) {
  const std::array readers{ElementReader(*in[kInputs])...};
  const std::array<Strides, sizeof...(kInputs)> strides{stretch(*in[kInputs], y.shape())...};
  const ElementWriter writer(y);
  with_wide_type(dtype, [&]<class Wide>(Wide) {
    for_each_element(y.shape(), strides, [&](int64_t index, const auto& at) {
      writer.set(index, function(readers[kInputs].template get<Wide>(at[kInputs])...));
    });
  });
}

// Works on the stored result, so that a fused floor or round sees what it would see on its own.
void activate_in_place(const Activation& activation, Tensor& y) {
  if (!activation.is_identity()) compute(Unary{activation}, {y}, y);
}

}  // namespace

void compute(const Unary& op, const Inputs& in, Tensor& y) {
  map<0>(in, y.dtype(), y, [&](auto x) { return activate(op.function, x); });
}

void compute(const Binary& op, const Inputs& in, Tensor& y) {
  map<0, 1>(in, in[0]->dtype(), y, [&](auto a, auto b) { return combine(op.kind, a, b); });
  activate_in_place(op.activation, y);
}

void compute(const Affine& op, const Inputs& in, Tensor& y) {
  map<0, 1, 2>(in, y.dtype(), y, [](auto x, auto scale, auto shift) { return x * scale + shift; });
  activate_in_place(op.activation, y);
}

void compute(const ActivationGradient& op, const Inputs& in, Tensor& y) {
  const float* x = in[0]->values<float>().data();
  const float* dy = in[1]->values<float>().data();
  for (float& dx : y.mutable_values<float>())
    dx = static_cast<float>(pass_back(op.function, *x++, *dy++));
}

void compute(const Select&, const Inputs& in, Tensor& y) {
  map<0, 1, 2>(in, y.dtype(), y, [](auto test, auto a, auto b) { return test != 0 ? a : b; });
}

void compute(const Cast&, const Inputs& in, Tensor& y) {
  map<0>(in, in[0]->dtype(), y, [](auto x) { return x; });
}

}  // namespace lamina::reference
