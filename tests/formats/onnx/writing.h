#pragma once

#include "backends/reference/evaluate.h"
#include "formats/network.h"
#include "support/testing.h"

// Writes small ONNX files. Each function gives encoded fields, which join with +.
namespace lamina::testing::onnx {

using Bytes = std::string;
using Names = std::vector<std::string>;
using Floats = std::vector<float>;

inline Bytes varint(uint64_t value) {
  Bytes bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

inline Bytes number(uint64_t id, int64_t value) { return varint(id << 3U) + varint(value); }

inline Bytes field(uint64_t id, const Bytes& payload) {
  return varint(id << 3U | 2U) + varint(payload.size()) + payload;
}

inline Bytes fields(uint64_t id, const Names& payloads) {
  Bytes bytes;
  for (const Bytes& payload : payloads) bytes += field(id, payload);
  return bytes;
}

inline Bytes numbers(uint64_t id, const Shape& values) {
  Bytes bytes;
  for (const int64_t value : values) bytes += number(id, value);
  return bytes;
}

template <class T>
Bytes raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline Bytes attribute(const Bytes& name, int kind, const Bytes& value) {
  return field(5, field(1, name) + number(20, kind) + value);
}
inline Bytes real(const Bytes& name, float value) {
  return attribute(name, 1, "\x15" + raw(Floats{value}));
}
inline Bytes integer(const Bytes& name, int64_t value) {
  return attribute(name, 2, number(3, value));
}
inline Bytes text(const Bytes& name, const Bytes& value) {
  return attribute(name, 3, field(4, value));
}
inline Bytes branch(const Bytes& name, const Bytes& graph) {
  return attribute(name, 5, field(6, graph));
}
inline Bytes integers(const Bytes& name, const Shape& values) {
  return attribute(name, 7, numbers(8, values));
}

inline Bytes node_fields(const Bytes& op, const Names& in, const Names& out, const Bytes& more) {
  return fields(1, in) + fields(2, out) + field(4, op) + more;
}
inline Bytes node(const Bytes& op, const Names& in, const Names& out, const Bytes& more = "") {
  return field(1, node_fields(op, in, out, more));
}

inline constexpr int kFloat = 1;
inline constexpr int kInt64 = 7;
inline constexpr int kHalf = 10;

inline Bytes initializer(const Bytes& name, int element, const Shape& shape, const Bytes& data) {
  return field(5, numbers(1, shape) + number(2, element) + field(8, name) + data);
}
inline Bytes weights(const Bytes& name, const Shape& shape, const Floats& values) {
  return initializer(name, kFloat, shape, field(9, raw(values)));
}
inline Bytes list(const Bytes& name, const Shape& values) {
  return initializer(name, kInt64, {std::ssize(values)}, numbers(7, values));
}

inline Bytes input(const Bytes& name, const Shape& shape) {
  Bytes dims;
  for (const int64_t dim : shape)
    dims += field(1, dim == kFreeDim ? field(2, "n") : number(1, dim));
  return field(11, field(1, name) + field(2, field(1, number(1, kFloat) + field(2, dims))));
}
inline Bytes output(const Bytes& name) { return field(12, field(1, name)); }

inline Bytes model(const Bytes& graph, int opset = 21) {
  return number(1, 10) + field(7, graph) + field(8, number(2, opset));
}

// A model from x to y.
inline Bytes model(const Shape& x, const Bytes& nodes, int opset = 21) {
  return model(input("x", x) + nodes + output("y"), opset);
}

inline Floats counting(int64_t count) {
  Floats values;
  while (std::ssize(values) < count) values.push_back(static_cast<float>(values.size() + 1));
  return values;
}

class OnnxTest : public ::testing::Test {
 protected:
  std::unique_ptr<Network> open(const Bytes& file, const OpenOptions& options = {}) const {
    return open_network(folder_.write("model.onnx", file).string(), options);
  }

  Graph build(const Bytes& file) const {
    const std::unique_ptr<Network> network = open(file);
    InputShapes shapes;
    for (const TensorInfo& info : network->info().inputs) shapes[info.name] = info.shape;
    return network->build(shapes).graph;
  }

  Tensor run(const Shape& shape, const Floats& x, const Bytes& nodes, int opset = 21) const {
    return reference::evaluate(build(model(shape, nodes, opset)), {Tensor::of(shape, x)})[0];
  }

  void expect_refusal(const Bytes& file, const std::string& words) const {
    EXPECT_THAT([&] { build(file); }, fails_with(words));
  }

  const TemporaryFolder& folder() const { return folder_; }

 private:
  TemporaryFolder folder_;
};

inline void expect_tensor(const Tensor& actual, const Shape& shape, const Floats& values) {
  EXPECT_EQ(actual.shape(), shape);
  EXPECT_THAT(floats(actual), ::testing::Pointwise(::testing::FloatNear(1e-5F), values));
}

}  // namespace lamina::testing::onnx
