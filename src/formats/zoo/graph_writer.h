#pragma once

#include "formats/seeded.h"
#include "formats/tensorflow/definition.h"
#include "graph/ops/window.h"

namespace lamina::zoo {

// A tensor of the graph being written.
struct Feature {
  std::string name;
  int64_t channels = 0;
};

struct Slide {
  Pair kernel{1, 1};
  int64_t stride = 1;
  std::string padding = "SAME";
};

// Writes a TensorFlow graph in the ops of 2015. Each function adds the node `name`.
class GraphWriter {
 public:
  Feature picture(const std::string& name, int64_t size);
  std::string seeded(const std::string& name, const Shape& shape, Spread spread);

  // An op that keeps the channels of `x`, its first input.
  Feature apply(const std::string& name, const std::string& op, const Feature& x,
                tensorflow::Names operands = {}, tensorflow::Attributes attributes = {});

  Feature conv(const std::string& name, const std::string& weights, const Feature& x,
               int64_t outputs, const Slide& slide);
  Feature matmul(const std::string& name, const std::string& weights, const Feature& x,
                 int64_t outputs);
  Feature bias(const std::string& name, const std::string& weights, const Feature& x);
  Feature pool(const std::string& name, const std::string& op, const Feature& x,
               const Slide& slide);
  Feature concat(const std::string& name, const std::vector<Feature>& parts);
  Feature flatten(const std::string& name, const Feature& x, int64_t features);

  tensorflow::Definition finish() && { return std::move(graph_); }

 private:
  std::string constant(const std::string& name, Tensor value);

  tensorflow::Definition graph_;
};

}  // namespace lamina::zoo
