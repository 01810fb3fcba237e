#include "formats/onnx/model.h"

#include <set>

#include "core/error.h"
#include "formats/onnx/functions.h"
#include "formats/onnx/schema.pb.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/wire.h"

namespace lamina::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

// The numbers of the fields that the schema leaves out.
constexpr int kModelGraph = 7;
constexpr int kModelFunction = 25;
constexpr int kGraphNode = 1;
constexpr int kGraphInitializer = 5;
constexpr int kGraphSparseInitializer = 15;
constexpr int kFunctionNode = 7;
constexpr int kFunctionDefault = 11;
constexpr int kNodeAttribute = 5;
constexpr int kAttributeTensor = 5;
constexpr int kAttributeGraph = 6;

using Payloads = std::map<int, std::vector<std::string_view>>;

// Parses `bytes` into `message`, but for the fields with these numbers, which it returns unread.
Payloads parse_except(std::string_view bytes, google::protobuf::MessageLite& message,
                      std::initializer_list<int> numbers) {
  Payloads payloads;
  wire::parse(bytes, message, [&](int number, std::string_view payload) {
    const bool taken = std::find(numbers.begin(), numbers.end(), number) != numbers.end();
    if (taken) payloads[number].push_back(payload);
    return taken;
  });
  return payloads;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, std::string op, const std::string& overload) {
  if (!overload.empty()) op += ":" + overload;
  return is_standard(domain) ? op : domain + "." + op;
}

template <class Opsets>
std::optional<int64_t> standard_opset(const Opsets& opsets) {
  for (const schema::Opset& opset : opsets) {
    if (!is_standard(opset.domain())) continue;
    if (opset.version() < kOldestOpset || opset.version() > kNewestOpset) {
      fail("the opset is {}, expected {} to {}", opset.version(), kOldestOpset, kNewestOpset);
    }
    return opset.version();
  }
  return std::nullopt;
}

Attribute plain_value(const schema::Attribute& proto) {
  if (!proto.reference().empty()) return CallerAttribute{proto.reference()};
  switch (proto.kind()) {
    case schema::Attribute::FLOAT: return proto.real();
    case schema::Attribute::INT: return int64_t{proto.integer()};
    case schema::Attribute::STRING: return proto.text();
    case schema::Attribute::FLOATS: return std::vector(proto.reals().begin(), proto.reals().end());
    case schema::Attribute::INTS: return Integers(proto.integers().begin(), proto.integers().end());
    default: return {};
  }
}

// An unnamed node goes by its output, with the op in front where that is only a number.
std::string default_name(const Node& node) {
  const std::string output = node.outputs.empty() ? "" : node.outputs.front();
  const bool tells_nothing = output.find_first_not_of("0123456789") == std::string::npos;
  return tells_nothing ? node.op + "_" + output : output;
}

std::optional<TensorInfo> declared_type(const schema::Value& value) {
  const schema::Value::TensorType& type = value.type().tensor();
  const std::optional<DType> dtype = find_dtype(type.element());
  if (!dtype || !type.has_shape()) return std::nullopt;
  TensorInfo info{value.name(), *dtype};
  for (const schema::Value::Dimension& dim : type.shape().dimensions()) {
    info.shape.push_back(dim.has_size() && dim.size() >= 0 ? dim.size() : kFreeDim);
  }
  return info;
}

TensorInfo input_type(const schema::Value& value) {
  return with_context(fmt::format("input '{}'", value.name()), [&] {
    if (!value.type().has_tensor()) fail("it is not a tensor");
    const DType dtype = to_dtype(value.type().tensor().element());
    return declared_type(value).value_or(dataflow::any_picture(value.name(), dtype));
  });
}

class Reader {
 public:
  explicit Reader(const std::shared_ptr<const MappedFile>& file) : tensors_(file) {}

  Model model(std::string_view bytes, Metadata& metadata) {
    schema::Model proto;
    Payloads fields = parse_except(bytes, proto, {kModelGraph, kModelFunction});
    if (fields[kModelGraph].size() != 1) fail("it is not an ONNX model: expected one graph");
    const std::optional<int64_t> opset = standard_opset(proto.opsets());
    if (!opset) fail("it names no version of the standard opset");

    Functions functions;
    for (const std::string_view function : fields[kModelFunction]) {
      add_function(function, *opset, functions);
    }
    schema::Graph graph;
    Model model{.body =
                    inline_functions(body(fields[kModelGraph][0], graph, 0), *opset, functions)};
    declare(graph, model);
    for (const auto& entry : proto.metadata()) metadata[entry.key()] = entry.value();
    model.seeded = std::move(seeded_);
    return model;
  }

 private:
  static void declare(const schema::Graph& graph, Model& model) {
    // Old files list every initializer as an input too.
    std::set<std::string_view> constants;
    for (const Node& node : model.body.nodes) {
      if (node.op == "Constant") constants.insert(node.outputs.begin(), node.outputs.end());
    }
    for (const schema::Value& input : graph.inputs()) {
      if (!constants.contains(input.name())) model.inputs.push_back(input_type(input));
    }
    for (const auto* values : {&graph.outputs(), &graph.others()}) {
      for (const schema::Value& value : *values) {
        if (const auto info = declared_type(value)) model.declared.emplace(info->name, *info);
      }
    }
  }

  void add_function(std::string_view bytes, int64_t model_opset, Functions& functions) {
    schema::Function proto;
    Payloads fields = parse_except(bytes, proto, {kFunctionNode, kFunctionDefault});
    Node defaults;
    for (const std::string_view field : fields[kFunctionDefault]) add_attribute(field, defaults, 0);
    Function& function = functions[qualified(proto.domain(), proto.name(), proto.overload())];
    function = {standard_opset(proto.opsets()).value_or(model_opset),
                {proto.inputs().begin(), proto.inputs().end()},
                std::move(defaults.attributes),
                {.outputs = {proto.outputs().begin(), proto.outputs().end()}}};
    for (const std::string_view field : fields[kFunctionNode]) {
      function.body.nodes.push_back(node(field, 0));
    }
  }

  Body body(std::string_view bytes, schema::Graph& proto, int depth) {
    if (depth > kMaxNesting) fail("graphs nest more than {} deep", kMaxNesting);
    Payloads fields =
        parse_except(bytes, proto, {kGraphNode, kGraphInitializer, kGraphSparseInitializer});
    if (fields.contains(kGraphSparseInitializer)) fail("sparse initializers are not supported");
    Body body;
    for (const std::string_view field : fields[kGraphInitializer]) {
      const auto [name, tensor] = tensors_.read(field, depth == 0 ? &seeded_ : nullptr);
      body.nodes.push_back(
          {.name = name, .op = "Constant", .outputs = {name}, .attributes = {{"value", tensor}}});
    }
    for (const std::string_view field : fields[kGraphNode])
      body.nodes.push_back(node(field, depth));
    for (const schema::Value& output : proto.outputs()) body.outputs.push_back(output.name());
    return body;
  }

  Node node(std::string_view bytes, int depth) {
    schema::Node proto;
    Payloads fields = parse_except(bytes, proto, {kNodeAttribute});
    Node node{.name = proto.name(),
              .op = qualified(proto.domain(), proto.op(), proto.overload()),
              .inputs = {proto.inputs().begin(), proto.inputs().end()},
              .outputs = {proto.outputs().begin(), proto.outputs().end()}};
    while (!node.outputs.empty() && node.outputs.back().empty()) node.outputs.pop_back();
    if (node.name.empty()) node.name = default_name(node);
    with_context(describe(node), [&] {
      for (const std::string_view field : fields[kNodeAttribute]) add_attribute(field, node, depth);
    });
    return node;
  }

  void add_attribute(std::string_view bytes, Node& node, int depth) {
    schema::Attribute proto;
    Payloads fields = parse_except(bytes, proto, {kAttributeTensor, kAttributeGraph});
    if (fields.contains(kAttributeGraph)) {
      schema::Graph graph;
      node.branches.push_back(body(fields[kAttributeGraph].back(), graph, depth + 1));
      node.branches.back().attribute = proto.name();
      return;
    }
    Attribute value = fields.contains(kAttributeTensor)
                          ? tensors_.read(fields[kAttributeTensor].back()).second
                          : plain_value(proto);
    if (!node.attributes.emplace(proto.name(), std::move(value)).second) {
      fail("attribute '{}' is given twice", proto.name());
    }
  }

  TensorReader tensors_;
  Seeded seeded_;
};

}  // namespace

Model read_model(const std::filesystem::path& path, Metadata& metadata) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return with_context(path.string(), [&] { return Reader(file).model(file->bytes(), metadata); });
}

}  // namespace lamina::onnx
