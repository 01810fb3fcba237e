#include "core/math.h"
#include "formats/onnx/rules/rules.h"

namespace lamina::onnx {
namespace {

Values split(Layer& layer) {
  const ValueId x = layer.input(0);
  const int axis = layer.axis(0, x);
  const int64_t size = layer.shape(x)[axis];
  const auto count = static_cast<int64_t>(layer.output_count());
  if (layer.integer("num_outputs", count) != count)
    fail("num_outputs is not its {} outputs", count);
  Integers sizes = layer.find_list("split", 1).value_or(Integers{});
  if (sizes.empty()) {
    const int64_t part = ceil_div(size, count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(std::clamp<int64_t>(size - i * part, 0, part));
  }
  check_count("split", sizes, layer.output_count());
  Values parts;
  int64_t start = 0;
  for (const int64_t part : sizes) {
    parts.push_back(layer.slice(x, {axis, start, part}));
    start += part;
  }
  if (start != size) fail("the parts have {} cells, expected {}", start, size);
  return parts;
}

// Python's x[start:end:step] on an axis of `size` cells.
Slice python_slice(int axis, int64_t size, int64_t start, int64_t end, int64_t step) {
  if (step == 0) fail("the step is 0");
  if (size == 0) return {axis};
  step = std::clamp(step, -size, size);
  const auto place = [&](int64_t cell, int64_t least) {
    return std::clamp(cell < 0 ? cell + size : cell, least, step > 0 ? size : size - 1);
  };
  start = place(start, 0);
  const int64_t distance = step > 0 ? place(end, 0) - start : start - place(end, -1);
  return {axis, start, ceil_div(std::max<int64_t>(distance, 0), std::abs(step)), step};
}

Values slice(Layer& layer) {
  ValueId x = layer.input(0);
  const Integers starts = layer.list("starts", 1);
  const Integers ends = layer.list("ends", 2);
  const std::vector<int> leading = axes_from(0, static_cast<int>(starts.size()));
  const Integers axes =
      layer.find_list("axes", 3).value_or(Integers(leading.begin(), leading.end()));
  const Integers steps = layer.find_list("steps", 4).value_or(Integers(starts.size(), 1));
  check_count("ends", ends, starts.size());
  check_count("axes", axes, starts.size());
  check_count("steps", steps, starts.size());
  size_t i = 0;
  for (const int axis : resolve_axes(axes, layer.rank(x))) {
    x = layer.slice(x, python_slice(axis, layer.shape(x)[axis], starts[i], ends[i], steps[i]));
    ++i;
  }
  return {x};
}

int64_t resolve_index(int64_t index, const Shape& shape, int axis) {
  if (index < -shape[axis] || index >= shape[axis]) {
    fail("index {} is outside axis {} of {}", index, axis, to_string(shape));
  }
  return index < 0 ? index + shape[axis] : index;
}

Values gather(Layer& layer) {
  const ValueId x = layer.input(0);
  const ValueId indices = layer.input(1);
  const int axis = layer.axis(0, x);
  Shape shape = layer.shape(x);
  if (layer.is_constant(indices)) {
    Integers cells = layer.integers(indices, "indices");
    bool is_run = !cells.empty();
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i] = resolve_index(cells[i], shape, axis);
      is_run = is_run && (i == 0 || cells[i] == cells[i - 1] + 1);
    }
    if (is_run) {  // a slice costs no copy
      const Shape inner = layer.shape(indices);
      shape.insert(shape.erase(shape.begin() + axis), inner.begin(), inner.end());
      return {layer.reshape(layer.slice(x, {axis, cells[0], std::ssize(cells)}), shape)};
    }
  }
  return {layer.add(Gather{axis}, {x, layer.cast(indices, DType::i64)})};
}

// Each row of indices picks a cell of the leading axes. PyTorch writes adaptive pooling with it.
Values gather_nd(Layer& layer) {
  if (layer.flag("batch_dims")) fail("attribute 'batch_dims' is not supported");
  const Shape shape = layer.shape(layer.input(0));
  Shape rows = layer.shape(layer.input(1));
  if (rows.empty() || rows.back() < 1 || rows.back() > std::ssize(shape)) {
    fail("indices of shape {} do not suit an input of {}", to_string(rows), to_string(shape));
  }
  const auto depth = static_cast<int>(rows.back());
  rows.pop_back();
  const Integers indices = layer.integers(layer.input(1), "indices");
  Integers cells(indices.size() / depth);
  for (size_t i = 0; i < indices.size(); ++i) {
    const auto axis = static_cast<int>(i % depth);
    cells[i / depth] = cells[i / depth] * shape[axis] + resolve_index(indices[i], shape, axis);
  }
  Shape joined(shape.begin() + depth - 1, shape.end());
  joined[0] = as_matrix(shape, depth)[0];
  return {layer.add(
      Gather{0}, {layer.reshape(layer.input(0), joined), layer.constant(Tensor::of(rows, cells))})};
}

}  // namespace

Rules indexing_rules() {
  return {{"Gather", gather}, {"GatherND", gather_nd}, {"Slice", slice}, {"Split", split}};
}

}  // namespace lamina::onnx
