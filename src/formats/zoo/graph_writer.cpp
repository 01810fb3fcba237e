#include "formats/zoo/graph_writer.h"

#include <cmath>

namespace lamina::zoo {
namespace {

using tensorflow::Attributes;
using tensorflow::Integers;
using tensorflow::Names;

// Makes up for the half of the mean square that a ReLU removes.
Spread keeping_scale(int64_t fan_in) { return {0, std::sqrt(6 / static_cast<float>(fan_in))}; }

Attributes attributes_of(const Slide& slide) {
  return {{"strides", Integers{1, slide.stride, slide.stride, 1}}, {"padding", slide.padding}};
}

}  // namespace

Feature GraphWriter::picture(const std::string& name, int64_t size) {
  graph_.nodes.push_back(
      {.name = name, .op = "Placeholder", .attributes = {{"shape", Shape{1, size, size, 3}}}});
  return {name, 3};
}

std::string GraphWriter::constant(const std::string& name, Tensor value) {
  graph_.nodes.push_back(
      {.name = name, .op = "Const", .attributes = {{"value", std::move(value)}}});
  return name;
}

std::string GraphWriter::seeded(const std::string& name, const Shape& shape, Spread spread) {
  graph_.seeded.insert(name);
  return constant(name, seeded_tensor(shape, spread, graph_.seeded.size()));
}

Feature GraphWriter::apply(const std::string& name, const std::string& op, const Feature& x,
                           Names operands, Attributes attributes) {
  operands.insert(operands.begin(), x.name);
  graph_.nodes.push_back(
      {.name = name, .op = op, .inputs = std::move(operands), .attributes = std::move(attributes)});
  return {name, x.channels};
}

Feature GraphWriter::conv(const std::string& name, const std::string& weights, const Feature& x,
                          int64_t outputs, const Slide& slide) {
  const auto [height, width] = slide.kernel;
  seeded(weights, {height, width, x.channels, outputs}, keeping_scale(height * width * x.channels));
  apply(name, "Conv2D", x, {weights}, attributes_of(slide));
  return {name, outputs};
}

Feature GraphWriter::matmul(const std::string& name, const std::string& weights, const Feature& x,
                            int64_t outputs) {
  apply(name, "MatMul", x, {seeded(weights, {x.channels, outputs}, keeping_scale(x.channels))});
  return {name, outputs};
}

Feature GraphWriter::bias(const std::string& name, const std::string& weights, const Feature& x) {
  return apply(name, "BiasAdd", x, {seeded(weights, {x.channels}, kNearZero)});
}

Feature GraphWriter::pool(const std::string& name, const std::string& op, const Feature& x,
                          const Slide& slide) {
  Attributes attributes = attributes_of(slide);
  attributes["ksize"] = Integers{1, slide.kernel[0], slide.kernel[1], 1};
  return apply(name, op, x, {}, std::move(attributes));
}

Feature GraphWriter::concat(const std::string& name, const std::vector<Feature>& parts) {
  Feature whole{name};
  Names inputs;
  for (const Feature& part : parts) {
    inputs.push_back(part.name);
    whole.channels += part.channels;
  }
  apply(name, "Concat", {constant(name + "/concat_dim", Tensor::of<int32_t>({}, {3}))}, inputs);
  return whole;
}

Feature GraphWriter::flatten(const std::string& name, const Feature& x, int64_t features) {
  apply(name, "Reshape", x, {constant(name + "/shape", Tensor::of<int64_t>({2}, {-1, features}))});
  return {name, features};
}

}  // namespace lamina::zoo
