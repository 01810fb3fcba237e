#include "graph/ops/linear.h"

#include "core/error.h"
#include "core/view.h"

namespace lamina {
namespace {

// Planning a kernel takes time and memory in proportion to each of these, even if it never runs.
constexpr int64_t kMaxPixels = int64_t{1} << 32;
constexpr int64_t kMaxMatrixSide = int64_t{1} << 27;
constexpr int64_t kMaxGroups = int64_t{1} << 22;
constexpr int64_t kMaxPhases = int64_t{1} << 14;

void check_count(int64_t count, std::string_view things, int64_t limit) {
  if (count > limit) fail("it has {} {}, expected at most {}", count, things, limit);
}

void check_matrix(int64_t filters, int64_t depth) {
  check_count(filters, "filters", kMaxMatrixSide);
  check_count(depth, "weights in a filter", kMaxMatrixSide);
}

TensorType check_epilogue(const Operands& in, const Shape& output) {
  if (in[kWeights].size() == 0) fail("the weights are empty: {}", to_string(in[kWeights].shape));
  check_matrix(in[kWeights].shape[0], in[kWeights].size() / in[kWeights].shape[0]);
  in.check_optional(kBias, "bias", {in[kWeights].shape[0]});
  in.check_optional(kResidual, "residual", output);
  return {DType::f32, output};
}

int64_t product_flops(const TensorType& out, int64_t depth) {
  int64_t flops = 0;
  if (__builtin_mul_overflow(2 * depth, out.size(), &flops)) fail("the layer is too large to run");
  return flops;
}

int64_t weighted_flops(const Operands& in, const TensorType& out) {
  return product_flops(out, in[kWeights].size() / in[kWeights].shape[0]);
}

}  // namespace

TensorType Conv::infer(const Operands& in) const {
  window.check();
  const Shape& x = in.floats(kData, "input", 4);
  const Shape& weights = in.floats(kWeights, "weight tensor", 4);
  if (groups < 1 || x[1] % groups != 0 || weights[0] % groups != 0) {
    fail("{} groups do not divide {} input and {} output channels", groups, x[1], weights[0]);
  }
  const Shape expected{weights[0], x[1] / groups, window.kernel[0], window.kernel[1]};
  if (weights != expected) {
    fail("the weights have shape {}, but an input of {} needs {}", to_string(weights), to_string(x),
         to_string(expected));
  }
  const Shape output{x[0], weights[0], window.output_size(0, x[2]), window.output_size(1, x[3])};
  check_count(element_count({output[0], output[2], output[3]}), "pixels in the batch", kMaxPixels);
  check_count(groups, "groups", kMaxGroups);
  return check_epilogue(in, output);
}

int64_t Conv::flops(const Operands& in, const TensorType& out) const {
  return weighted_flops(in, out);
}

std::vector<TensorType> SplitConv::infer(const Operands& in) const {
  const TensorType whole = Conv{window}.infer(in);
  std::vector<TensorType> types;
  int64_t channels = 0;
  for (const Part& part : parts) {
    types.push_back(whole);
    types.back().shape[1] = part.channels;
    channels += part.channels;
  }
  if (channels != whole.shape[1]) {
    fail("the parts have {} channels, expected {}", channels, whole.shape[1]);
  }
  return types;
}

int64_t SplitConv::flops(const Operands& in, const TensorType& out) const {
  return weighted_flops(in, out);
}

TensorType ConvTranspose::infer(const Operands& in) const {
  window.check();
  Window{.pad_end = output_padding}.check();
  const Shape& x = in.floats(kData, "input", 4);
  const Shape& weights = in.floats(kWeights, "weight tensor", 4);
  if (groups < 1 || x[1] % groups != 0) fail("{} groups do not divide {} channels", groups, x[1]);
  const Shape expected{x[1], weights[1], window.kernel[0], window.kernel[1]};
  if (weights != expected || in[kWeights].size() == 0) {
    fail("the weights have shape {}, but an input of {} needs {} with no empty axis",
         to_string(weights), to_string(x), to_string(expected));
  }
  Shape shape{x[0], weights[1] * groups, 0, 0};
  for (const int axis : {0, 1}) {
    if (x[2 + axis] == 0) fail("the input is empty: {}", to_string(x));
    const int64_t whole = element_count({x[2 + axis] - 1, window.strides[axis]}) +
                          window.extent(axis) + output_padding[axis];
    shape[2 + axis] = whole - window.pad_begin[axis] - window.pad_end[axis];
    if (shape[2 + axis] < 1) fail("the padding takes all {} cells of the output", whole);
  }
  const auto phases = [&](int axis) { return std::min(window.kernel[axis], window.strides[axis]); };
  check_count(phases(0) * phases(1), "taps within one stride", kMaxPhases);
  in.check_optional(kBias, "bias", {shape[1]});
  in.check_optional(kResidual, "residual", shape);
  return {DType::f32, shape};
}

int64_t ConvTranspose::flops(const Operands& in, const TensorType&) const {
  return weighted_flops(in, in[kData]);
}

TensorType Dense::infer(const Operands& in) const {
  Shape shape = in.floats(kData, "input");
  const Shape& weights = in.floats(kWeights, "weight tensor", 2);
  if (shape.empty() || shape.back() != weights[1]) {
    fail("the input has shape {}, but the weights take {} features", to_string(shape), weights[1]);
  }
  shape.back() = weights[0];
  return check_epilogue(in, shape);
}

int64_t Dense::flops(const Operands& in, const TensorType& out) const {
  return weighted_flops(in, out);
}

TensorType MatMul::infer(const Operands& in) const {
  const Shape& a = in.floats(0, "left operand");
  const Shape& b = in.floats(1, "right operand");
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    fail("cannot multiply {} by {}", to_string(a), to_string(b));
  }
  check_matrix(b.back(), a.back());
  Shape shape = broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return {DType::f32, shape};
}

int64_t MatMul::flops(const Operands& in, const TensorType& out) const {
  return product_flops(out, in[0].shape.back());
}

}  // namespace lamina
