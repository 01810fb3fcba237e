#pragma once

#include <fmt/core.h>

#include "backends/reference/evaluate.h"
#include "formats/network.h"
#include "support/testing.h"

// Writes small Caffe files, with the wire format spelt out so that it checks our schema.
namespace lamina::testing {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

inline std::string number_field(uint64_t number, uint64_t value) {
  return varint(number << 3U) + varint(value);
}

inline std::string bytes_field(uint64_t number, const std::string& payload) {
  return varint(number << 3U | 2U) + varint(payload.size()) + payload;
}

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string shape_field(const Shape& shape) {
  std::string dims;
  for (const int64_t dim : shape) dims += varint(dim);
  return bytes_field(7, bytes_field(1, dims));
}

inline std::string blob(const Shape& shape, const std::vector<float>& values) {
  return bytes_field(5, raw(values)) + shape_field(shape);
}

inline std::string legacy_blob(const Shape& shape, const std::vector<float>& values) {
  std::string bytes;
  for (int axis = 0; axis < 4; ++axis) bytes += number_field(axis + 1, shape[axis]);
  return bytes + bytes_field(5, raw(values));
}

inline std::string trained(const std::string& name, const std::vector<std::string>& blobs) {
  std::string bytes = bytes_field(1, name);
  for (const std::string& each : blobs) bytes += bytes_field(7, each);
  return bytes_field(100, bytes);
}

inline std::string input(const std::string& name, const Shape& shape) {
  std::string dims;
  for (const int64_t dim : shape) dims += fmt::format("dim: {} ", dim);
  return fmt::format("input: '{}' input_shape {{ {}}}\n", name, dims);
}

// A layer whose top has its name. `rest` may add bottoms, tops and settings.
inline std::string layer(const std::string& name, const std::string& type,
                         const std::string& bottom, const std::string& rest = "") {
  return fmt::format("layer {{ name: '{0}' type: '{1}' bottom: '{2}' top: '{0}' {3} }}\n", name,
                     type, bottom, rest);
}

// The files are gone by the time that the network is used, as they may be in a server.
inline std::unique_ptr<Network> open_text(const std::string& prototxt,
                                          const std::string& weights = "",
                                          const OpenOptions& options = {}) {
  const TemporaryFolder folder;
  if (!weights.empty()) folder.write("net.caffemodel", weights);
  return open_network(folder.write("net.prototxt", prototxt), options);
}

inline ImportedGraph build_declared(const Network& network) {
  InputShapes shapes;
  for (const TensorInfo& info : network.info().inputs) shapes[info.name] = info.shape;
  return network.build(shapes);
}

inline ImportedGraph import_text(const std::string& prototxt, const std::string& weights = "",
                                 const OpenOptions& options = {}) {
  return build_declared(*open_text(prototxt, weights, options));
}

inline std::vector<Tensor> run_graph(const Graph& graph,
                                     const std::vector<std::vector<float>>& inputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    tensors.push_back(Tensor::of(graph.shape(graph.inputs.at(index).value), inputs[index]));
  }
  return reference::evaluate(graph, tensors);
}

template <class Named>
std::vector<std::string> names(const std::vector<Named>& items) {
  std::vector<std::string> result;
  result.reserve(items.size());
  for (const Named& item : items) result.push_back(item.name);
  return result;
}

inline auto near(const std::vector<float>& expected) {
  return ::testing::Pointwise(::testing::FloatNear(1e-5F), expected);
}

}  // namespace lamina::testing
