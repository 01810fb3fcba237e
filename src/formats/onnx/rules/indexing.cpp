#include <cstring>

#include "core/math.h"
#include "formats/onnx/rules/rules.h"
#include "formats/take_along.h"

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
    const Slice cells = python_slice(axis, layer.shape(x)[axis], starts[i], ends[i], steps[i]);
    // The first few of a list can be taken without knowing its length.
    const bool takes_head = layer.is_counted(x, axis) && starts[i] == 0 && ends[i] >= 0;
    x = takes_head ? layer.add(cells, {x}) : layer.slice(x, cells);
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

Values gather_elements(Layer& layer) {
  const ValueId x = layer.input(0);
  const int axis = layer.axis(0, x);
  const Shape shape = layer.shape(x);
  Shape places = layer.shape(layer.input(1));
  if (places.size() == shape.size()) places[axis] = 0;
  if (!std::equal(places.begin(), places.end(), shape.begin(), shape.end(), std::less_equal())) {
    fail("indices of shape {} do not suit an input of {}", to_string(layer.shape(layer.input(1))),
         to_string(shape));
  }
  return {take_along(layer, x, layer.cast(layer.input(1), DType::i64), axis)};
}

// In GatherND and ScatterND, each row of indices names a block: a cell of the leading axes.
struct Blocks {
  Shape rows;                 // the shape of the indices, less its last axis
  Shape joined;               // that of the data, with the leading axes as one
  ValueId numbers = kAbsent;  // of each row's block along that axis
};

Blocks find_blocks(Layer& layer, int64_t batch_dims) {
  const Shape shape = layer.shape(layer.input(0));
  const ValueId indices = layer.cast(layer.input(1), DType::i64);
  Shape rows = layer.shape(indices);
  if (batch_dims < 0 || batch_dims >= std::ssize(rows) || rows.back() < 1 ||
      rows.back() > std::ssize(shape) - batch_dims ||
      !std::equal(rows.begin(), rows.begin() + batch_dims, shape.begin())) {
    fail("indices of shape {} do not suit an input of {}", to_string(rows), to_string(shape));
  }
  const int64_t depth = batch_dims + rows.back();
  rows.pop_back();
  const Shape leading(shape.begin(), shape.begin() + depth);
  Strides strides = dense_view({DType::i64, leading}).strides;
  Blocks blocks{rows, Shape(shape.begin() + depth - 1, shape.end())};
  blocks.joined[0] = element_count(leading);

  Shape batches(rows.size(), 1);
  std::copy_n(rows.begin(), batch_dims, batches.begin());
  strides.resize(std::max(strides.size(), rows.size()));
  blocks.numbers = layer.constant(offset_table(batches, strides));
  for (int64_t axis = batch_dims; axis < depth; ++axis) {
    const Slice column{static_cast<int>(rows.size()), axis - batch_dims, 1};
    const ValueId cells = layer.reshape(layer.slice(indices, column), rows);
    blocks.numbers = layer.binary(Binary::Kind::add, blocks.numbers,
                                  offsets_of(layer, cells, shape[axis], strides[axis]));
  }
  return blocks;
}

// PyTorch writes adaptive pooling with it, and detectors the picking of boxes.
Values gather_nd(Layer& layer) {
  const Blocks blocks = find_blocks(layer, layer.integer("batch_dims", 0));
  return {layer.add(Gather{0}, {layer.reshape(layer.input(0), blocks.joined), blocks.numbers})};
}

// An assignment to part of a tensor, as in a YOLO head. Each block of the result is looked up among
// the old blocks and the new.
Values scatter_nd(Layer& layer) {
  layer.choice<bool>("reduction", {{"none", true}});
  const Blocks blocks = find_blocks(layer, 0);
  Shape expected = blocks.rows;
  expected.insert(expected.end(), blocks.joined.begin() + 1, blocks.joined.end());
  if (layer.shape(layer.input(2)) != expected) {
    fail("the updates have shape {}, expected {}", to_string(layer.shape(layer.input(2))),
         to_string(expected));
  }
  const int64_t count = blocks.joined[0];
  const Tensor sources = Tensor::deferred(
      {DType::i64, {count}}, [count, numbers = layer.integers(blocks.numbers, "indices")](
                                 int64_t first, std::span<std::byte> out) {
        offset_table({count}, {1}).read_bytes(first, out);
        for (int64_t source = count; source < count + std::ssize(numbers); ++source) {
          const size_t at = (numbers[source - count] - first) * sizeof source;
          if (at < out.size()) std::memcpy(&out[at], &source, sizeof source);
        }
      });
  Shape updates = blocks.joined;
  updates[0] = element_count(blocks.rows);
  const ValueId both = layer.add(Concat{0}, {layer.reshape(layer.input(0), blocks.joined),
                                             layer.reshape(layer.input(2), updates)});
  return {layer.reshape(layer.add(Gather{0}, {both, layer.constant(sources)}),
                        layer.shape(layer.input(0)))};
}

}  // namespace

Rules indexing_rules() {
  return {
      {"Gather", gather},      {"GatherElements", gather_elements},
      {"GatherND", gather_nd}, {"ScatterND", scatter_nd},
      {"Slice", slice},        {"Split", split},
  };
}

}  // namespace lamina::onnx
