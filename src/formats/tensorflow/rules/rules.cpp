#include "formats/tensorflow/rules/rules.h"

#include "formats/onnx/rules/rules.h"
#include "formats/tensorflow/channels_first.h"

namespace lamina::tensorflow {

const Rules& rules() {
  static const Rules kRules = [] {
    Rules all;
    for (const auto group : {constant_rules, elementwise_rules, indexing_rules, linear_rules,
                             movement_rules, picture_rules}) {
      all.merge(group());
    }
    return all;
  }();
  return kRules;
}

ValueId onnx_op(Layer& layer, std::string op, Values inputs, Attributes attributes) {
  constexpr int64_t kOpset = 21;
  const Node node{.op = std::move(op),
                  .opset = kOpset,
                  .inputs = Names(inputs.size()),
                  .outputs = Names(1),
                  .attributes = std::move(attributes)};
  return layer.apply(onnx::rules().at(node.op), node, std::move(inputs)).front();
}

Rule same_as(std::string op, Attributes attributes) {
  return [op = std::move(op), attributes = std::move(attributes)](Layer& layer) -> Values {
    return {onnx_op(layer, op, layer.all_inputs(), attributes)};
  };
}

Integers list_input(Layer& layer, size_t index, std::string_view role) {
  return layer.integers(layer.input(index), role);
}

int64_t integer_input(Layer& layer, size_t index, std::string_view role) {
  const Integers values = list_input(layer, index, role);
  check_count(role, values, 1);
  return values[0];
}

std::pair<Integers, Integers> columns_input(Layer& layer, size_t index, std::string_view role,
                                            size_t rows) {
  const Integers values = list_input(layer, index, role);
  check_count(role, values, 2 * rows);
  std::pair<Integers, Integers> columns;
  for (size_t row = 0; row < rows; ++row) {
    columns.first.push_back(values[2 * row]);
    columns.second.push_back(values[2 * row + 1]);
  }
  constexpr int64_t kMaxCells = std::numeric_limits<int32_t>::max();
  for (const int64_t value : values) {
    if (value < 0 || value > kMaxCells)
      fail("'{}' holds {}, expected 0 to {}", role, value, kMaxCells);
  }
  return columns;
}

Format::Format(Layer& layer)
    : layer_(layer),
      channels_last_(layer.choice<bool>("data_format", {{"NHWC", true}, {"NCHW", false}})) {}

ValueId Format::to_picture(ValueId x) const {
  if (layer_.rank(x) != 4) {
    fail("the input has shape {}, expected 4 dimensions", to_string(layer_.shape(x)));
  }
  return channels_last_ ? layer_.add(to_nchw(), {x}) : x;
}

ValueId Format::from_picture(ValueId y) const {
  return channels_last_ ? layer_.add(to_nhwc(), {y}) : y;
}

Pair Format::spatial(const Integers& values) const {
  return channels_last_ ? Pair{values[1], values[2]} : Pair{values[2], values[3]};
}

Pair Format::spatial_attribute(std::string_view name) const {
  const Integers values = name == "dilations" ? layer_.find<Integers>(name).value_or(Integers(4, 1))
                                              : layer_.required<Integers>(name);
  check_count(name, values, 4);
  if (values[0] != 1 || values[channels_last_ ? 3 : 1] != 1) {
    fail("'{}' is {}, expected 1 for the batch and the channels", name, to_string(values));
  }
  return spatial(values);
}

}  // namespace lamina::tensorflow
