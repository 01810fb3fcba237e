#include "core/error.h"
#include "core/overloaded.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/writer/draft.h"
#include "formats/onnx/writer/schema.pb.h"

namespace lamina::onnx::writer {
namespace {

void check_size(size_t bytes) {
  if (bytes <= INT32_MAX) return;
  fail(
      "the file would have {:.2f} GB, and one ONNX file holds at most 2 GB; --quantize weights "
      "takes a quarter of the room, and --outputs cuts the model",
      static_cast<double>(bytes) / 1e9);
}

void encode(const Attribute& value, schema::Attribute& proto) {
  std::visit(Overloaded{[&](int64_t number) {
                          proto.set_kind(schema::Attribute::INT);
                          proto.set_integer(number);
                        },
                        [&](float number) {
                          proto.set_kind(schema::Attribute::FLOAT);
                          proto.set_real(number);
                        },
                        [&](const std::string& text) {
                          proto.set_kind(schema::Attribute::STRING);
                          proto.set_text(text);
                        },
                        [&](const Integers& numbers) {
                          proto.set_kind(schema::Attribute::INTS);
                          proto.mutable_integers()->Add(numbers.begin(), numbers.end());
                        },
                        [&](const auto&) { fail("cannot write attribute '{}'", proto.name()); }},
             value);
}

void encode(const Node& node, written::Node& proto) {
  proto.set_name(node.name);
  proto.set_op(node.op);
  for (const std::string& input : node.inputs) proto.add_inputs(input);
  for (const std::string& output : node.outputs) proto.add_outputs(output);
  for (const auto& [name, value] : node.attributes) {
    schema::Attribute& attribute = *proto.add_attributes();
    attribute.set_name(name);
    encode(value, attribute);
  }
}

void encode(const std::string& name, const Tensor& tensor, written::Tensor& proto) {
  proto.set_name(name);
  proto.set_element(static_cast<int32_t>(element_code(tensor.dtype())));
  proto.mutable_dimensions()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.mutable_data()->resize(tensor.byte_size());
  tensor.read_bytes(0, std::as_writable_bytes(std::span(*proto.mutable_data())));
}

void encode(const Declaration& port, schema::Value& proto) {
  proto.set_name(port.info.name);
  schema::Value::TensorType& type = *proto.mutable_type()->mutable_tensor();
  type.set_element(static_cast<int32_t>(element_code(port.info.dtype)));
  schema::Value::Shape& shape = *type.mutable_shape();
  auto name = port.free_dimensions.begin();
  for (const int64_t size : port.info.shape) {
    schema::Value::Dimension& dimension = *shape.add_dimensions();
    size == kFreeDim ? dimension.set_name(*name++) : dimension.set_size(size);
  }
}

}  // namespace

int64_t element_code(DType dtype) {
  int64_t code = 0;
  while (find_dtype(code) != dtype) ++code;
  return code;
}

std::string encode(const Draft& draft, const std::string& name,
                   const std::vector<Declaration>& inputs,
                   const std::vector<Declaration>& outputs) {
  size_t weight_bytes = 0;
  for (const auto& initializer : draft.initializers) weight_bytes += initializer.second.byte_size();
  check_size(weight_bytes);

  written::Model model;
  model.set_ir_version(draft.opset() < 19 ? 8 : 10);
  model.set_producer("lamina");
  model.add_opsets()->set_version(draft.opset());
  for (const auto& [key, value] : draft.metadata) {
    schema::Tensor::Entry& entry = *model.add_metadata();
    entry.set_key(key);
    entry.set_value(value);
  }
  written::Graph& graph = *model.mutable_graph();
  graph.set_name(name.empty() ? "model" : name);
  for (const Node& node : draft.nodes) encode(node, *graph.add_nodes());
  for (const auto& [key, tensor] : draft.initializers)
    encode(key, tensor, *graph.add_initializers());
  for (const Declaration& input : inputs) encode(input, *graph.add_inputs());
  for (const Declaration& output : outputs) encode(output, *graph.add_outputs());
  check_size(model.ByteSizeLong());
  return model.SerializeAsString();
}

}  // namespace lamina::onnx::writer
