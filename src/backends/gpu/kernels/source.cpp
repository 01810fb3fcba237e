#include "backends/gpu/kernels/source.h"

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "backends/gpu/kernels/formulas.h"

namespace lamina::gpu {
namespace {

constexpr std::string_view kCommon = R"(
#define LOOP(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define EACH(l) LOOP(l, V)
#define INFINITE as_float(0x7f800000u)
FUNCTION float minimum(float a, float b) { return -maximum(-a, -b); }
FUNCTION float clip(float x, float low, float high) { return minimum(maximum(x, low), high); }
FUNCTION float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }
FUNCTION float softplus(float x) { return maximum(x, 0.0f) + log1p(exp(-fabs(x))); }
FUNCTION float gelu_gate(float x) { return 1.59576912f * (x + 0.044715f * x * x * x); }
FUNCTION Index within(Index i, Index size) { return i < 0 ? 0 : i < size ? i : size - 1; }
FUNCTION float bfloat_to_float(ushort x) { return as_float((uint)x << 16); }
FUNCTION ushort float_to_bfloat(float x) {
  return x != x ? 0x7fff : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}
)";

constexpr std::string_view kAccessors = R"(
typedef {type} {x}_t;
typedef struct ALIGNED({alignment}) {{ {x}_t e[V]; }} {x}_pack;
#define {x}_at({indices}) ({offset})
#define {x}_here ({offset})
FUNCTION Value {x}_get(GLOBAL {x}_t* p, Index at) {{ return {widen}(p[at]); }}
FUNCTION void {x}_set(GLOBAL {x}_t* p, Index at, Value v) {{ p[at] = {narrow}(v); }}
#define {x}_read(p, at, v) {x}_read_by(p, at, {stride}, v)
#define {x}_write(p, at, v) {x}_write_by(p, at, {stride}, v)
FUNCTION void {x}_read_by(GLOBAL {x}_t* p, Index at, Index stride, Value* v) {{
  if (!{packed}) {{ EACH(l) v[l] = {x}_get(p, at + l * stride); return; }}
  const {x}_pack pack = *(GLOBAL {x}_pack*)(p + at);
  EACH(l) v[l] = {widen}(pack.e[l]);
}}
FUNCTION void {x}_write_by(GLOBAL {x}_t* p, Index at, Index stride, const Value* v) {{
  if (!{packed}) {{ EACH(l) {x}_set(p, at + l * stride, v[l]); return; }}
  {x}_pack pack;
  EACH(l) pack.e[l] = {narrow}(v[l]);
  *(GLOBAL {x}_pack*)(p + at) = pack;
}}
)";

struct Element {
  std::string_view type;
  std::string_view widen;
  std::string_view narrow;
};

Element element_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return {"float"};
    case DType::f16: return {"ushort", "half_to_float", "float_to_half"};
    case DType::bf16: return {"ushort", "bfloat_to_float", "float_to_bfloat"};
    case DType::i8: return {"signed char"};
    case DType::u8:
    case DType::boolean: return {"uchar"};
    case DType::i16: return {"short"};
    case DType::u16: return {"ushort"};
    case DType::i32: return {"int"};
    case DType::i64:
    case DType::f64: break;  // which is only ever moved
  }
  return {"long"};
}

std::string literal(float value) {
  return fmt::format("as_float({:#x}u)", std::bit_cast<uint32_t>(value));
}

}  // namespace

Reach reach(const View& view) {
  Reach result;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t step = (view.shape[axis] - 1) * view.strides[axis];
    (step < 0 ? result.begin : result.end) += step;
  }
  return result;
}

SourceWriter::SourceWriter(int64_t lanes, std::optional<DType> raw) : lanes_(lanes), raw_(raw) {}

void SourceWriter::sizes(Constants values) {
  for (const auto& [name, value] : values) sizes_.emplace_back(name, value);
}

std::string SourceWriter::size(int64_t value) {
  return sizes_.emplace_back(fmt::format("SIZE{}", sizes_.size()), value).first;
}

void SourceWriter::define(Constants constants) {
  for (const auto& [name, value] : constants) define(name, std::to_string(value));
}

void SourceWriter::define(std::string_view name, std::string_view text) {
  text_ += fmt::format("#define {} {}\n", name, text);
}

void SourceWriter::define_float(std::string_view name, float value) {
  define(name, literal(value));
}

void SourceWriter::define_window(const Window& window) {
  define({{"KH", window.kernel[0]}, {"KW", window.kernel[1]}});
  define_steps(window);
}

void SourceWriter::define_steps(const Window& window) {
  sizes({{"SH", window.strides[0]}, {"SW", window.strides[1]}});
  sizes({{"DH", window.dilations[0]}, {"DW", window.dilations[1]}});
  sizes({{"PH", window.pad_begin[0]}, {"PW", window.pad_begin[1]}});
}

void SourceWriter::define_activation(std::string_view name, const Activation& activation) {
  text_ +=
      fmt::format("FUNCTION float {}(float x) {{ const float a = {}, b = {}; return {}; }}\n", name,
                  literal(activation.alpha), literal(activation.beta), formula(activation.kind));
}

void SourceWriter::define_slope(std::string_view name, const Activation& activation) {
  text_ += fmt::format(
      "FUNCTION float {}(float x, float dy) {{ const float a = {}, b = {}, y = {}; return {}; }}\n",
      name, literal(activation.alpha), literal(activation.beta), formula(activation.kind),
      slope(activation.kind));
}

void SourceWriter::add_argument(std::string_view name, const View& view, int lane_axis,
                                bool aligned) {
  const auto bytes = static_cast<int64_t>(size_of(view.dtype));
  const int64_t alignment = std::min(lanes_ * bytes, kVectorBytes);
  const int64_t stride = lane_axis < view.rank() ? view.strides[lane_axis] : 0;
  bool packed = aligned && stride == 1;
  const auto stride_of = [&](int64_t value) { return value == 1 ? "1" : size(value); };
  std::vector<std::string> indices;
  std::string offset = "0";
  for (int axis = 0; axis < view.rank(); ++axis) {
    indices.push_back(fmt::format("i{}", axis));
    if (view.shape[axis] == 1) continue;
    offset += fmt::format(" + (Index)(i{}) * {}", axis, stride_of(view.strides[axis]));
    packed = packed && (axis == lane_axis || view.strides[axis] * bytes % alignment == 0);
  }
  Element element = element_of(view.dtype);
  if (raw_) element = {element.type};
  text_ += fmt::format(kAccessors, fmt::arg("x", name), fmt::arg("type", element.type),
                       fmt::arg("alignment", alignment), fmt::arg("offset", offset),
                       fmt::arg("indices", fmt::to_string(fmt::join(indices, ", "))),
                       fmt::arg("widen", element.widen), fmt::arg("narrow", element.narrow),
                       fmt::arg("packed", packed ? 1 : 0), fmt::arg("stride", stride_of(stride)));
  arguments_.emplace_back(name);
  expect_offsets(view);
}

void SourceWriter::expect_offsets(const View& view) {
  largest_ = std::max({largest_, reach(view).end - reach(view).begin, view.size()});
}

Source SourceWriter::finish(std::string_view body, int64_t groups, int threads) const {
  constexpr int64_t kLargestInt = int64_t{1} << 30;  // leaves room to step over an end
  return {
      fmt::format("#define V {}\n#define THREADS {}\ntypedef {} Index;\ntypedef {} Value;\n{}{}"
                  "KERNEL(THREADS) void NAME(ARGUMENT({}) SIZES) {{\nBIND({});\n{}\n}}\n",
                  lanes_, threads, largest_ < kLargestInt ? "int" : "long",
                  element_of(raw_.value_or(DType::f32)).type, kCommon, text_,
                  fmt::join(arguments_, "), ARGUMENT("), fmt::join(arguments_, "); BIND("), body),
      sizes_, groups, threads};
}

std::string SourceWriter::coordinates(std::string_view number, const Shape& shape,
                                      const std::vector<int>& axes) {
  int64_t all = 1;
  for (const int axis : axes) all *= shape[axis];
  std::string text;
  int64_t below = 1;
  for (const int axis : axes) {
    text += fmt::format("Index i{} = {}", axis, shape[axis] == 1 ? "0" : number);
    if (shape[axis] > 1 && below > 1) text += " / " + size(below);
    below *= shape[axis];
    if (shape[axis] > 1 && below < all) text += " % " + size(shape[axis]);
    text += "; ";
  }
  return text;
}

std::vector<int> memory_order(const View& view) {
  std::vector<int> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  const auto key = [&](int axis) {
    return std::tuple(view.shape[axis] == 1, std::abs(view.strides[axis]), -axis);
  };
  std::sort(axes.begin(), axes.end(), [&](int a, int b) { return key(a) < key(b); });
  return axes;
}

View as_matrix(const View& pixels) {
  const int64_t channels = pixels.shape[1];
  return {{pixels.dtype, {pixels.size() / channels, channels}}, {row_pitch(pixels, 1), 1}};
}

View stretched(const View& view, const Shape& shape) {
  return {{view.dtype, shape}, broadcast_strides(view, shape)};
}

}  // namespace lamina::gpu
