#include "formats/tensorflow/reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cctype>

#include "core/error.h"
#include "core/text.h"
#include "formats/tensorflow/functions.h"
#include "formats/tensorflow/tensor_reader.h"
#include "formats/text_proto.h"
#include "formats/wire.h"

namespace lamina::tensorflow {
namespace {

constexpr auto kHarmlessFields = std::to_array<std::string_view>(
    {// Of the graph and its nodes
     "version", "min_consumer", "bad_consumers", "debug_info", "device", "experimental_debug_info",
     "experimental_type", "version_number", "func", "placeholder",
     // Of functions
     "gradient", "registered_gradients", "attr", "arg_attr", "control_ret", "control_output",
     "resource_arg_unique_id", "is_stateful", "is_distributed_communication", "description", "type",
     "type_attr", "handle_data", "experimental_full_type"});

// They repeat what the inputs show, or say how to compute and not what.
constexpr auto kHarmlessAttributes = std::to_array<std::string_view>(
    {"N", "use_cudnn_on_gpu", "message", "validate_indices", "grad_a", "grad_b", "grad_x", "grad_y",
     "num_args", "num_host_args", "exponential_avg_factor", "incompatible_shape_error"});

// Every other type attribute is that of an input.
constexpr auto kResultTypes = std::to_array<std::string_view>({"DstT", "out_type", "output_type"});

constexpr auto kVariables =
    std::to_array<std::string_view>({"Variable", "VariableV2", "VarHandleOp"});

// Up to this version, a Placeholder's empty shape means any shape.
constexpr int kLastWithoutScalarInputs = 21;

template <class List>
bool contains(const List& list, std::string_view name) {
  return std::ranges::find(list, name) != list.end();
}

std::string type_name(schema::Type type) {
  return lower_case(schema::Type_Name(type).substr(std::string_view("DT_").size()));
}

dataflow::Attribute list_value(const schema::Value::List& list) {
  if (!list.s().empty()) return fmt::format("{}", fmt::join(list.s(), ","));
  if (!list.f().empty()) return std::vector(list.f().begin(), list.f().end());
  if (!list.b().empty() || !list.shape().empty()) return {};
  return Integers(list.i().begin(), list.i().end());
}

dataflow::Attribute plain_value(const schema::Value& value) {
  if (value.has_list()) return list_value(value.list());
  if (value.has_s()) return value.s();
  if (value.has_func()) return value.func().name();
  if (value.has_i()) return int64_t{value.i()};
  if (value.has_f()) return value.f();
  if (value.has_b()) return int64_t{value.b()};
  return {};
}

// A node of an element type that we lack gets an op that has no rule, so that the graph can still
// be cut around it.
std::optional<DType> supported_type(schema::Type type, Node& node) {
  const std::optional<DType> dtype = find_dtype(type);
  if (!dtype) node.op += fmt::format(" ({})", type_name(type));
  return dtype;
}

void add_attribute(const schema::Attribute& attribute, Stored stored, Node& node) {
  const std::string& key = attribute.key();
  const schema::Value& value = attribute.value();
  if (key.starts_with('_') || contains(kHarmlessAttributes, key)) return;
  if (value.has_tensor()) {
    if (const auto dtype = supported_type(value.tensor().dtype(), node)) {
      node.attributes[key] = to_tensor(value.tensor(), *dtype, stored);
    }
  } else if (value.has_type()) {
    if (!contains(kResultTypes, key) && !(key == "dtype" && node.op == "Placeholder") &&
        !(key == "dtype" && node.op == "Dequantize")) {
      return;
    }
    if (const auto dtype = supported_type(value.type(), node)) {
      node.attributes[key] = static_cast<int64_t>(*dtype);
    }
  } else if (value.has_shape()) {
    if (!value.shape().unknown_rank()) node.attributes[key] = to_shape(value.shape());
  } else if (value.list().type().empty()) {
    node.attributes[key] = plain_value(value);
  }
}

// `stored` has an entry for each attribute, or none.
Node to_node(const schema::Node& proto, const std::vector<Stored>& stored) {
  if (proto.name().empty() || proto.op().empty()) {
    fail("it is not a TensorFlow graph: a node has no name or no op");
  }
  Node node{.name = proto.name(), .op = proto.op()};
  node.inputs.assign(proto.input().begin(), proto.input().end());
  with_context(describe(node), [&] {
    for (int index = 0; index < proto.attr_size(); ++index) {
      add_attribute(proto.attr(index), stored.empty() ? Stored{} : stored[index], node);
    }
  });
  if (contains(kVariables, node.op)) node.op += " (not frozen)";
  return node;
}

void add_function(const schema::Function& proto, std::vector<Node> nodes, Functions& functions) {
  Function& function = functions[proto.signature().name()] = {.nodes = std::move(nodes)};
  for (const auto& argument : proto.signature().input_arg())
    function.arguments.push_back(argument.name());
  std::map<std::string, std::string> results;
  for (const auto& result : proto.ret()) results[result.key()] = result.value();
  for (const auto& output : proto.signature().output_arg())
    function.results.push_back(results[output.name()]);
}

Definition finish(std::vector<Node> nodes, const Functions& functions, const schema::Graph& graph) {
  if (nodes.empty()) {
    fail("it has no nodes, expected a frozen TensorFlow graph; a SavedModel must be frozen first");
  }
  inline_calls(nodes, functions);
  for (Node& node : nodes) {
    for (std::string& input : node.inputs) input = tensor_name(input);
    const auto* shape = find_attribute<Shape>(node, "shape");
    if (shape != nullptr && shape->empty() && node.op == "Placeholder" &&
        graph.versions().producer() <= kLastWithoutScalarInputs) {
      node.attributes.erase("shape");
    }
  }
  return {std::move(nodes)};
}

// Parses `bytes` into `message`, but hands each field with this number to `read`.
template <class Read>
void parse_around(std::string_view bytes, google::protobuf::MessageLite& message, int field,
                  const Read& read) {
  wire::parse(bytes, message, [&](int number, std::string_view payload) {
    if (number == field) read(payload);
    return number == field;
  });
}

// Returns the elements that it leaves in the file.
std::string_view parse_tensor(std::string_view bytes, schema::Tensor& tensor) {
  std::string_view content;
  parse_around(bytes, tensor, schema::Tensor::kTensorContentFieldNumber,
               [&](std::string_view payload) { content = payload; });
  return content;
}

std::string_view parse_attribute(std::string_view bytes, schema::Attribute& attribute) {
  std::string_view content;
  parse_around(bytes, attribute, schema::Attribute::kValueFieldNumber, [&](std::string_view inner) {
    schema::Value& value = *attribute.mutable_value();
    parse_around(inner, value, schema::Value::kTensorFieldNumber, [&](std::string_view tensor) {
      content = parse_tensor(tensor, *value.mutable_tensor());
    });
  });
  return content;
}

Node parse_node(const MappedFile& file, std::string_view bytes) {
  schema::Node proto;
  std::vector<Stored> stored;
  parse_around(bytes, proto, schema::Node::kAttrFieldNumber, [&](std::string_view attribute) {
    stored.push_back({&file, parse_attribute(attribute, *proto.add_attr())});
  });
  return to_node(proto, stored);
}

void parse_library(const MappedFile& file, std::string_view bytes, Functions& functions) {
  schema::Library library;
  parse_around(bytes, library, schema::Library::kFunctionFieldNumber, [&](std::string_view inner) {
    schema::Function function;
    std::vector<Node> nodes;
    parse_around(inner, function, schema::Function::kNodeDefFieldNumber,
                 [&](std::string_view node) { nodes.push_back(parse_node(file, node)); });
    add_function(function, std::move(nodes), functions);
  });
}

template <class Protos>
std::vector<Node> to_nodes(const Protos& protos) {
  std::vector<Node> nodes;
  nodes.reserve(protos.size());
  for (const schema::Node& proto : protos) nodes.push_back(to_node(proto, {}));
  return nodes;
}

}  // namespace

Definition read_binary(const MappedFile& file) {
  using schema::Graph;
  Graph graph;
  std::vector<Node> nodes;
  Functions functions;
  wire::parse(file.bytes(), graph, [&](int number, std::string_view payload) {
    if (number == Graph::kNodeFieldNumber) nodes.push_back(parse_node(file, payload));
    // A SavedModel has no nodes, and something else under this number.
    if (number == Graph::kLibraryFieldNumber && !nodes.empty())
      parse_library(file, payload, functions);
    return number == Graph::kNodeFieldNumber || number == Graph::kLibraryFieldNumber;
  });
  return finish(std::move(nodes), functions, graph);
}

Definition read_text(std::string_view text) {
  schema::Graph graph;
  const auto unknown = text_proto::parse(text, graph, kHarmlessFields);
  if (!unknown.empty() && !graph.node().empty()) fail("{}", unknown.front().complaint());
  Functions functions;
  for (const schema::Function& function : graph.library().function()) {
    add_function(function, to_nodes(function.node_def()), functions);
  }
  return finish(to_nodes(graph.node()), functions, graph);
}

}  // namespace lamina::tensorflow
