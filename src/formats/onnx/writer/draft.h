#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "formats/onnx/model.h"

namespace lamina::onnx::writer {

// A whole number, as it is in each of the graphs that were built for different input sizes.
using Trace = std::vector<int64_t>;

bool is_fixed(const Trace& trace);

// Hands out each name once, adding a number where needed.
class NamePool {
 public:
  std::string take(const std::string& wanted);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> suffixes_;
};

// The nodes and initializers of an ONNX file so far. Tensors go by their names.
class Draft {
 public:
  explicit Draft(int64_t opset) : opset_(opset) {}

  int64_t opset() const { return opset_; }
  std::vector<Node> nodes;  // until the end, a node's name is only its layer's
  std::vector<std::pair<std::string, Tensor>> initializers;
  std::map<std::string, std::string> metadata;
  NamePool tensor_names;
  std::string layer;  // names what is added

  // Gives the node's first output.
  std::string add(const std::string& op, Names inputs, Attributes attributes = {}, int outputs = 1);
  std::string constant(Tensor tensor, const std::string& role = "constant");
  std::string filled(const TensorType& type, double value);
  std::string scalar(double value, DType dtype = DType::f32) { return filled({dtype, {}}, value); }
  std::string list(const Integers& values);

  // Lets later numbers be derived from the tensor's dimensions.
  void note_dimensions(const std::string& tensor, const std::vector<Trace>& dimensions);
  bool can_derive(const Trace& number) const { return derive(number).has_value(); }
  // An int64 list that holds these numbers at any input size. Throws if one cannot be derived.
  std::string computed_list(const std::vector<Trace>& numbers);

 private:
  struct Dimension {
    std::string tensor;
    int64_t axis;
  };
  // product(factors) times / divisor + plus
  struct Formula {
    std::vector<Dimension> factors;
    int64_t times = 1;
    int64_t divisor = 1;
    int64_t plus = 0;
  };

  std::optional<Formula> derive(const Trace& number) const;
  std::optional<Formula> as_product(const Trace& number, int most_factors) const;
  std::string computed(const Trace& number);

  int64_t opset_;
  std::map<Trace, Dimension> dimensions_;  // the first tensor that had each
};

// ONNX's number for the type.
int64_t element_code(DType dtype);

struct Declaration {
  TensorInfo info;
  Names free_dimensions;  // a name for each kFreeDim, in order
};

std::string encode(const Draft& draft, const std::string& name,
                   const std::vector<Declaration>& inputs, const std::vector<Declaration>& outputs);

}  // namespace lamina::onnx::writer
