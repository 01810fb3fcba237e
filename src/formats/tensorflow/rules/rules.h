#pragma once

#include "formats/dataflow/layer.h"
#include "formats/tensorflow/definition.h"

// Rules work in TensorFlow's own order of axes. Where ONNX has an op of the same meaning, they
// call its rule.
namespace lamina::tensorflow {

using dataflow::check_count;
using dataflow::Layer;
using dataflow::Rule;
using dataflow::Rules;
using dataflow::Values;

// The rules of all the groups below.
const Rules& rules();

Rules constant_rules();
Rules elementwise_rules();
Rules indexing_rules();
Rules linear_rules();
Rules movement_rules();
Rules picture_rules();

ValueId onnx_op(Layer& layer, std::string op, Values inputs, Attributes attributes = {});

// For an op that takes the same inputs as ONNX's, and no attributes.
Rule same_as(std::string op, Attributes attributes = {});

// An input that holds one integer, or a list of them.
int64_t integer_input(Layer& layer, size_t index, std::string_view role);
Integers list_input(Layer& layer, size_t index, std::string_view role);

// An input with a row of two numbers for each of `rows` axes, as its two columns.
std::pair<Integers, Integers> columns_input(Layer& layer, size_t index, std::string_view role,
                                            size_t rows);

ValueId mirror_pad(Layer& layer, ValueId x, size_t paddings_index);
ValueId resize_bilinear(Layer& layer, ValueId nchw, bool align_corners);

// The order of axes that a node's data_format names.
class Format {
 public:
  explicit Format(Layer& layer);

  ValueId to_picture(ValueId x) const;  // gives NCHW
  ValueId from_picture(ValueId y) const;

  // The height's and the width's among four values in the order of the data.
  Pair spatial(const Integers& values) const;

  // The same for an attribute, whose other two values must be 1.
  Pair spatial_attribute(std::string_view name) const;

  bool is_channels_last() const { return channels_last_; }

 private:
  Layer& layer_;
  bool channels_last_;
};

}  // namespace lamina::tensorflow
