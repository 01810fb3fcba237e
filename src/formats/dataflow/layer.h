#pragma once

#include <functional>
#include <set>

#include "core/error.h"
#include "formats/dataflow/folding_builder.h"
#include "formats/dataflow/model.h"

namespace lamina::dataflow {

class Layer;
using Values = std::vector<ValueId>;

// Lowers one kind of node to our ops, and gives the outputs that it supports, in order.
using Rule = std::function<Values(Layer&)>;
using Rules = std::map<std::string_view, Rule>;

// One node while a rule lowers it. It notes which inputs and attributes the rule looked at,
// so that `check_all_read` can refuse the rest: nothing that could change a result is ignored.
class Layer {
 public:
  Layer(const Node& node, Values inputs, FoldingBuilder& builder)
      : node_(node), inputs_(std::move(inputs)), unread_inputs_(inputs_), builder_(builder) {}

  int64_t opset() const { return node_.opset; }
  size_t output_count() const { return node_.outputs.size(); }
  void check_all_read() const;

  // Inputs and attributes.

  ValueId optional_input(size_t index);  // kAbsent if it is not given
  ValueId input(size_t index);
  Values all_inputs();

  template <class T>
  std::optional<T> find(std::string_view name) {
    const auto attribute = node_.attributes.find(name);
    if (attribute == node_.attributes.end()) return std::nullopt;
    read_attributes_.insert(attribute->first);
    if (const T* value = std::get_if<T>(&attribute->second)) return *value;
    fail("attribute '{}' holds the wrong kind of value", name);
  }
  template <class T>
  T required(std::string_view name) {
    if (std::optional<T> value = find<T>(name)) return *value;
    fail("attribute '{}' is missing", name);
  }
  int64_t integer(std::string_view name, int64_t usual) {
    return find<int64_t>(name).value_or(usual);
  }
  float real(std::string_view name, float usual) { return find<float>(name).value_or(usual); }
  bool flag(std::string_view name) { return integer(name, 0) != 0; }
  int axis(int64_t usual, ValueId of) { return resolve_axis(integer("axis", usual), rank(of)); }

  // The meaning of a text attribute. The first option is the default; others are refused by name.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
    const std::optional<std::string> given = find<std::string>(name);
    for (const auto& [text, meaning] : options) {
      if (!given || *given == text) return meaning;
    }
    fail("{} '{}' is not supported", name, given.value_or(""));
  }

  // For attributes that cannot change a result.
  void pass_over(std::initializer_list<std::string_view> names) { read_attributes_.insert(names); }

  // A list that early opsets give as an attribute, and later ones as an input.
  std::optional<Integers> find_list(std::string_view name, size_t index);
  Integers list(std::string_view name, size_t index);

  // Values. Types are copies, since adding a value moves the others.

  Shape shape(ValueId value) const { return builder_.graph().shape(value); }
  DType dtype(ValueId value) const { return builder_.graph().type(value).dtype; }
  int rank(ValueId value) const { return builder_.graph().type(value).rank(); }
  bool is_constant(ValueId value) const { return builder_.graph().constant(value) != nullptr; }

  // Whether the axis's length depends on the data, so that shape() only bounds it.
  bool is_counted(ValueId value, int axis) const;
  void check_length_is_known(ValueId value, int axis) const;

  // The elements of a value that must be known before the network runs. `role` names it.
  Integers integers(ValueId value, std::string_view role) const;
  std::vector<double> reals(ValueId value, std::string_view role) const;
  double number(ValueId value, std::string_view role) const;

  // Emitting.

  ValueId add(Op op, Values inputs) { return builder_.add(std::move(op), std::move(inputs)); }
  ValueId constant(Tensor tensor) { return builder_.constant(std::move(tensor)); }
  ValueId weights(Tensor tensor) {
    return builder_.weights(node_.outputs.empty() ? node_.name : node_.outputs[0],
                            std::move(tensor));
  }
  ValueId scalar(double value, DType dtype);
  ValueId unary(Activation function, ValueId x) { return add(Unary{function}, {x}); }
  ValueId binary(Binary::Kind kind, ValueId a, ValueId b) { return add(Binary{kind}, {a, b}); }

  // Lowers `node` as a part of this layer, so that one op can be defined by others.
  Values apply(const Rule& rule, const Node& node, Values inputs);

  // Lowers the layer itself by another rule, as if these were its inputs.
  Values apply_to(const Rule& rule, Values inputs);

  // These add nothing where they would change nothing.
  ValueId cast(ValueId x, DType to);
  ValueId reshape(ValueId x, Shape to);
  ValueId scale(ValueId x, double factor);
  ValueId slice(ValueId x, Slice cells);

 private:
  Tensor known(ValueId value, std::string_view role, DType as) const;

  const Node& node_;
  Values inputs_;
  Values unread_inputs_;
  std::set<std::string_view> read_attributes_;
  FoldingBuilder& builder_;
};

void check_count(std::string_view name, const Integers& values, size_t count);

// Counts negative axes from the end, and refuses repeats.
std::vector<int> resolve_axes(const Integers& axes, int rank);

// Pads an axis of `size` cells so that the window has size / stride positions, rounded up.
void pad_to_same(Window& window, int axis, int64_t size, bool odd_cell_last);

// first, first + 1, ..., rank - 1
std::vector<int> axes_from(int first, int rank);

// The two sizes that `shape` has when it is seen as a matrix whose columns start at `axis`.
Shape as_matrix(const Shape& shape, int axis);

}  // namespace lamina::dataflow
