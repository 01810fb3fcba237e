// Convolution and pooling. A one-dimensional layer runs on a picture of one row.
#include "core/math.h"
#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

enum class Padding : uint8_t { given, none, same_upper, same_lower };

class Sliding {
 public:
  explicit Sliding(Layer& layer)
      : layer_(layer),
        dimensions_(layer.rank(layer.input(0)) - 2),
        padding_(layer.choice<Padding>("auto_pad", {{"NOTSET", Padding::given},
                                                    {"", Padding::given},
                                                    {"VALID", Padding::none},
                                                    {"SAME_UPPER", Padding::same_upper},
                                                    {"SAME_LOWER", Padding::same_lower}})) {
    if (dimensions_ != 1 && dimensions_ != 2) {
      fail("the input has shape {}, expected 3 or 4 dimensions",
           to_string(layer.shape(layer.input(0))));
    }
  }

  bool has_given_padding() const { return padding_ == Padding::given; }

  ValueId to_picture(ValueId x) const {
    Shape shape = layer_.shape(x);
    if (dimensions_ == 1 && shape.size() == 3) shape.insert(shape.begin() + 2, 1);
    return layer_.reshape(x, shape);
  }

  ValueId from_picture(ValueId y) const {
    Shape shape = layer_.shape(y);
    if (dimensions_ == 1) shape.erase(shape.begin() + 2);
    return layer_.reshape(y, shape);
  }

  Window window(const Integers& kernel, const Shape& picture) const {
    Window window = given_window(kernel);
    if (keeps_size()) {
      for (const int axis : {0, 1}) {
        dataflow::pad_to_same(window, axis, picture[2 + axis], padding_ == Padding::same_upper);
      }
    }
    return window;
  }

  // A stated size of the output, or auto_pad, settles the padding.
  ConvTranspose transposed(const Integers& kernel, const Shape& picture) const {
    ConvTranspose op{given_window(kernel), layer_.integer("group", 1),
                     pair(attribute("output_padding", dimensions_, 0), 0, 0)};
    Window{.pad_end = op.output_padding}.check();
    const std::optional<Integers> stated = layer_.find<Integers>("output_shape");
    if (!stated && !keeps_size()) return op;
    if (stated) check_count("output_shape", *stated, dimensions_);
    for (const int axis : {0, 1}) {
      const int64_t stride = op.window.strides[axis];
      const int64_t strided = element_count({picture[2 + axis], stride});
      const int64_t whole = strided - stride + op.window.extent(axis) + op.output_padding[axis];
      const int64_t size = stated ? element_count({pair(*stated, 0, 1)[axis]}) : strided;
      if (size > whole && !stated) fail("auto_pad is ambiguous for a kernel below the stride");
      op.output_padding[axis] += std::max<int64_t>(size - whole, 0);
      const int64_t total = std::max<int64_t>(whole - size, 0);
      op.window.pad_begin[axis] = padding_ == Padding::same_upper ? total / 2 : total - total / 2;
      op.window.pad_end[axis] = total - op.window.pad_begin[axis];
    }
    return op;
  }

 private:
  bool keeps_size() const {
    return padding_ == Padding::same_upper || padding_ == Padding::same_lower;
  }

  Window given_window(const Integers& kernel) const {
    check_count("kernel_shape", kernel, dimensions_);
    const Integers pads = attribute("pads", 2 * dimensions_, 0);
    Window window{pair(kernel, 0, 1), pair(attribute("strides", dimensions_, 1), 0, 1),
                  pair(attribute("dilations", dimensions_, 1), 0, 1), pair(pads, 0, 0),
                  pair(pads, dimensions_, 0)};
    window.check();
    if (padding_ != Padding::given && window.is_padded()) fail("it has both pads and auto_pad");
    return window;
  }

  Integers attribute(std::string_view name, int count, int64_t usual) const {
    Integers values = layer_.find<Integers>(name).value_or(Integers(count, usual));
    check_count(name, values, count);
    return values;
  }

  Pair pair(const Integers& values, int first, int64_t for_one_row) const {
    return dimensions_ == 1 ? Pair{for_one_row, values[first]}
                            : Pair{values[first], values[first + 1]};
  }

  Layer& layer_;
  int dimensions_;
  Padding padding_;
};

Values convolve(Layer& layer, bool transposed) {
  const Sliding sliding(layer);
  const Shape filters = layer.shape(layer.input(1));
  if (std::ssize(filters) != layer.rank(layer.input(0))) {
    fail("the weights have shape {}, which does not suit an input of {}", to_string(filters),
         to_string(layer.shape(layer.input(0))));
  }
  const ValueId x = sliding.to_picture(layer.input(0));
  const Integers kernel =
      layer.find<Integers>("kernel_shape").value_or(Integers(filters.begin() + 2, filters.end()));
  const Op conv = transposed
                      ? Op{sliding.transposed(kernel, layer.shape(x))}
                      : Conv{sliding.window(kernel, layer.shape(x)), layer.integer("group", 1)};
  return {sliding.from_picture(
      layer.add(conv, {x, sliding.to_picture(layer.input(1)), layer.optional_input(2)}))};
}

Values convolution(Layer& layer) { return convolve(layer, false); }
Values transposed_convolution(Layer& layer) { return convolve(layer, true); }

// Ceil mode keeps a last, partial window, unless it would start past the input.
void round_size_up(Pool& pool, int axis, int64_t size) {
  Window& window = pool.window;
  const int64_t stride = window.strides[axis];
  const int64_t input_end = window.pad_begin[axis] + size;
  const int64_t slack = input_end + window.pad_end[axis] - window.extent(axis);
  if (slack <= -stride) return;
  int64_t last_start = (slack + stride - 1) / stride * stride;
  if (last_start >= input_end) {
    last_start -= stride;
    window.pad_end[axis] =
        std::clamp<int64_t>(last_start + window.extent(axis) - input_end, 0, window.pad_end[axis]);
  } else {
    pool.overhang[axis] = last_start - slack;
  }
}

Values pooling(Layer& layer, Pool pool) {
  const Sliding sliding(layer);
  const ValueId x = sliding.to_picture(layer.input(0));
  pool.window = sliding.window(layer.required<Integers>("kernel_shape"), layer.shape(x));
  if (layer.flag("ceil_mode") && sliding.has_given_padding()) {
    for (const int axis : {0, 1}) round_size_up(pool, axis, layer.shape(x)[2 + axis]);
  }
  const DType dtype = layer.dtype(x);
  if (pool.kind == Pool::Kind::max && (dtype == DType::u8 || dtype == DType::i8)) {
    const ValueId y = layer.add(pool, {layer.add(Dequantize{}, {x})});
    return {sliding.from_picture(layer.add(Quantize{{}, dtype}, {y}))};
  }
  return {sliding.from_picture(layer.add(pool, {x}))};
}

Values max_pool(Layer& layer) {
  layer.pass_over({"storage_order"});  // it concerns the indices, which are refused
  return pooling(layer, {.kind = Pool::Kind::max});
}

Values average_pool(Layer& layer) {
  return pooling(layer,
                 {.kind = Pool::Kind::average, .count_padding = layer.flag("count_include_pad")});
}

Values local_response(Layer& layer) {
  const auto size = layer.required<int64_t>("size");
  const Lrn lrn{size, layer.real("alpha", 1e-4F) / static_cast<float>(size),
                layer.real("beta", 0.75F), layer.real("bias", 1)};
  return {layer.add(lrn, {layer.input(0)})};
}

}  // namespace

Rules window_rules() {
  return {
      {"AveragePool", average_pool},
      {"Conv", convolution},
      {"ConvTranspose", transposed_convolution},
      {"LRN", local_response},
      {"MaxPool", max_pool},
  };
}

}  // namespace lamina::onnx
