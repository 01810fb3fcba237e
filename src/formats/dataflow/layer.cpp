#include "formats/dataflow/layer.h"

#include <numeric>

#include "backends/reference/evaluate.h"
#include "core/math.h"

namespace lamina::dataflow {
namespace {

constexpr int64_t kMaxKnownElements = int64_t{1} << 22;

}  // namespace

void Layer::check_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_attributes_.contains(name)) fail("attribute '{}' is not supported", name);
  }
  if (!node_.branches.empty()) fail("attribute '{}' is not supported", node_.branches[0].attribute);
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (unread_inputs_[index] != kAbsent) {
      fail("input {} ('{}') is not supported", index, node_.inputs[index]);
    }
  }
}

ValueId Layer::optional_input(size_t index) {
  if (index >= inputs_.size()) return kAbsent;
  unread_inputs_[index] = kAbsent;
  return inputs_[index];
}

ValueId Layer::input(size_t index) {
  const ValueId value = optional_input(index);
  if (value == kAbsent) fail("input {} is missing", index);
  return value;
}

Values Layer::all_inputs() {
  Values values{input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

std::optional<Integers> Layer::find_list(std::string_view name, size_t index) {
  const ValueId value = optional_input(index);
  return value == kAbsent ? find<Integers>(name) : integers(value, name);
}

Integers Layer::list(std::string_view name, size_t index) {
  if (std::optional<Integers> values = find_list(name, index)) return *values;
  fail("'{}' is missing", name);
}

bool Layer::is_counted(ValueId value, int axis) const {
  const std::optional<CountedAxis> counted = builder_.counted_axis(value);
  return counted && counted->axis == axis;
}

void Layer::check_length_is_known(ValueId value, int axis) const {
  if (is_counted(value, axis)) {
    fail(
        "it needs the length of axis {}, which depends on the data; --outputs can cut the model "
        "before this layer",
        axis);
  }
}

Tensor Layer::known(ValueId value, std::string_view role, DType as) const {
  const Tensor* tensor = builder_.graph().constant(value);
  if (tensor == nullptr) {
    fail("'{}' is computed at run time, expected it to follow from shapes and constants", role);
  }
  if (tensor->size() > kMaxKnownElements) {
    fail("'{}' has {} elements, expected at most {}", role, tensor->size(), kMaxKnownElements);
  }
  return tensor->dtype() == as ? *tensor : reference::evaluate(Cast{as}, {*tensor})[0];
}

Integers Layer::integers(ValueId value, std::string_view role) const {
  if (is_floating(dtype(value)))
    fail("'{}' is {}, expected integers", role, to_string(dtype(value)));
  const Tensor tensor = known(value, role, DType::i64);
  return {tensor.values<int64_t>().begin(), tensor.values<int64_t>().end()};
}

std::vector<double> Layer::reals(ValueId value, std::string_view role) const {
  const Tensor tensor = known(value, role, DType::f64);
  return {tensor.values<double>().begin(), tensor.values<double>().end()};
}

double Layer::number(ValueId value, std::string_view role) const {
  const std::vector<double> values = reals(value, role);
  if (values.size() != 1) fail("'{}' has {} elements, expected one", role, values.size());
  return values[0];
}

ValueId Layer::scalar(double value, DType dtype) {
  return cast(constant(Tensor::of<double>({}, {value})), dtype);
}

Values Layer::apply(const Rule& rule, const Node& node, Values inputs) {
  Layer part(node, std::move(inputs), builder_);
  Values results = rule(part);
  part.check_all_read();
  return results;
}

Values Layer::apply_to(const Rule& rule, Values inputs) {
  Layer part(node_, std::move(inputs), builder_);
  Values results = rule(part);
  read_attributes_.merge(part.read_attributes_);
  return results;
}

ValueId Layer::cast(ValueId x, DType to) { return dtype(x) == to ? x : add(Cast{to}, {x}); }

ValueId Layer::reshape(ValueId x, Shape to) {
  return shape(x) == to ? x : add(Reshape{std::move(to)}, {x});
}

ValueId Layer::scale(ValueId x, double factor) {
  return factor == 1 ? x : binary(Binary::Kind::multiply, x, scalar(factor, dtype(x)));
}

ValueId Layer::slice(ValueId x, Slice cells) {
  const bool whole = cells.start == 0 && cells.step == 1 && cells.count == shape(x).at(cells.axis);
  if (whole) return x;
  check_length_is_known(x, cells.axis);
  return add(cells, {x});
}

void check_count(std::string_view name, const Integers& values, size_t count) {
  if (values.size() != count) fail("'{}' has {} values, expected {}", name, values.size(), count);
}

std::vector<int> resolve_axes(const Integers& axes, int rank) {
  std::vector<int> resolved;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    resolved.push_back(resolve_axis(axis, rank));
    if (seen[resolved.back()]) fail("axis {} is named twice", resolved.back());
    seen[resolved.back()] = true;
  }
  return resolved;
}

void pad_to_same(Window& window, int axis, int64_t size, bool odd_cell_last) {
  const int64_t last_start = (ceil_div(size, window.strides[axis]) - 1) * window.strides[axis];
  const int64_t total = std::max<int64_t>(last_start + window.extent(axis) - size, 0);
  window.pad_begin[axis] = odd_cell_last ? total / 2 : total - total / 2;
  window.pad_end[axis] = total - window.pad_begin[axis];
}

std::vector<int> axes_from(int first, int rank) {
  std::vector<int> axes(std::max(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape as_matrix(const Shape& shape, int axis) {
  return {element_count({shape.begin(), shape.begin() + axis}),
          element_count({shape.begin() + axis, shape.end()})};
}

}  // namespace lamina::dataflow
